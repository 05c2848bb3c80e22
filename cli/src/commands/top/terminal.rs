//! Takes the terminal over, and gives it back however the program ends.

use anyhow::{Context, Result, ensure};
use libc::{STDIN_FILENO, STDOUT_FILENO, c_int, termios};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use ratatui::{Frame, Terminal};
use std::io::{self, BufWriter, Stdout};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// The escapes that go to the alternate screen, emptied and without a cursor, and back.
const ENTER: &str = "\x1b[?1049h\x1b[2J\x1b[?25l";
const LEAVE: &str = "\x1b[0m\x1b[?25h\x1b[?1049l";
const FATAL_SIGNALS: [c_int; 8] = {
    use libc::{SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    [SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]
};

static ORIGINAL: OnceLock<termios> = OnceLock::new();
static TAKEN: AtomicBool = AtomicBool::new(false);
static SUSPEND_ASKED: AtomicBool = AtomicBool::new(false);

/// Changes the terminal's mode. It is safe in a signal handler, as the library's own calls for this are not.
fn switch(settings: &termios, escapes: &str) {
    // SAFETY: both calls only read, and only what they are given.
    unsafe {
        libc::tcsetattr(STDIN_FILENO, libc::TCSANOW, settings);
        libc::write(STDOUT_FILENO, escapes.as_ptr().cast(), escapes.len());
    }
}

fn enter() {
    let Some(mut raw) = ORIGINAL.get().copied() else { return };
    // SAFETY: it changes only `raw`.
    unsafe { libc::cfmakeraw(&mut raw) };
    TAKEN.store(true, Ordering::SeqCst);
    switch(&raw, ENTER);
}

fn leave() {
    if let Some(original) = ORIGINAL.get().filter(|_| TAKEN.swap(false, Ordering::SeqCst)) {
        switch(original, LEAVE);
    }
}

extern "C" fn on_signal(signal: c_int) {
    if signal == libc::SIGTSTP {
        return SUSPEND_ASKED.store(true, Ordering::SeqCst);
    }
    leave();
    // SAFETY: neither takes a pointer, and both may be called in a handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

pub struct Screen(Terminal<CrosstermBackend<BufWriter<Stdout>>>);

impl Screen {
    pub fn take() -> Result<Self> {
        // SAFETY: a termios is plain integers, and the call writes only to it.
        let original = unsafe {
            let mut settings = std::mem::zeroed();
            (libc::tcgetattr(STDIN_FILENO, &mut settings) == 0).then_some(settings)
        };
        _ = ORIGINAL.set(original.ok_or_else(io::Error::last_os_error).context("cannot use the terminal")?);
        for signal in FATAL_SIGNALS.into_iter().chain([libc::SIGTSTP]) {
            // SAFETY: the handler uses only atomics and calls that are safe in one.
            unsafe { libc::signal(signal, on_signal as extern "C" fn(c_int) as libc::sighandler_t) };
        }
        crate::memory::before_exit(leave);
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave();
            report_panic(panic);
        }));
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let screen = Self(Terminal::new(backend).context("cannot use the terminal")?);
        enter();
        Ok(screen)
    }

    pub fn draw(&mut self, view: impl FnOnce(&mut Frame)) -> Result<()> {
        self.0.draw(view).map(drop).context("cannot write to the terminal")
    }

    /// Makes the next drawing whole, since something else may have written to the screen.
    pub fn repaint(&mut self) -> Result<()> {
        let size = self.0.size()?;
        Ok(self.0.resize(size.into())?)
    }

    /// Returns when the shell lets the program go on.
    pub fn suspend(&mut self) -> Result<()> {
        leave();
        // SAFETY: it takes no pointer.
        unsafe { libc::raise(libc::SIGSTOP) };
        enter();
        self.repaint()
    }

    pub fn event(&mut self, patience: Duration) -> Result<Option<Event>> {
        if SUSPEND_ASKED.swap(false, Ordering::SeqCst) {
            self.suspend()?;
            return Ok(Some(Event::FocusGained));
        }
        // The library would read a terminal that has been closed for ever, so the waiting is done here.
        let mut input = libc::pollfd { fd: STDIN_FILENO, events: libc::POLLIN, revents: 0 };
        // SAFETY: it is given one pollfd.
        unsafe { libc::poll(&mut input, 1, patience.as_millis() as c_int) };
        ensure!(input.revents & (libc::POLLHUP | libc::POLLERR) == 0, "the terminal was closed");
        let event = event::poll(Duration::ZERO).and_then(|ready| ready.then(event::read).transpose());
        event.context("cannot read from the terminal")
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // Left to the library's own drop, this would panic if the terminal is gone.
        _ = self.0.show_cursor();
        leave();
    }
}
