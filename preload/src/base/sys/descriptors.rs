//! Giving a thread a descriptor table of its own, and passing descriptors between tables.

use crate::base::arch::syscall;
use rustix::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::io::{Errno, IoSlice, IoSliceMut, Result};
use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, SocketAddrAny, SocketFlags};
use std::mem::MaybeUninit;

super::seccomp::system_calls![
    SYS_openat,
    SYS_close,
    SYS_close_range,
    SYS_getdents64,
    SYS_read,
    SYS_socket,
    SYS_bind,
    SYS_getsockname,
    SYS_sendmsg,
    SYS_recvmsg
];

/// An open descriptor. `OwnedFd` would close it through the C library.
pub struct File(RawFd);

impl File {
    pub fn open(path: &[u8], flags: OFlags) -> Result<Self> {
        Self::open_in(rustix::fs::CWD, path, flags)
    }

    /// Opens a path relative to a directory. A file that it creates is for its owner alone.
    pub fn open_in(directory: BorrowedFd, path: &[u8], flags: OFlags) -> Result<Self> {
        rustix::fs::openat(directory, path, flags | OFlags::CLOEXEC | OFlags::NOCTTY, Mode::RUSR | Mode::WUSR)
            .map(Self::from)
    }

    /// # Safety
    /// Nothing else will close it in this descriptor table.
    pub unsafe fn from_raw(fd: RawFd) -> Self {
        Self(fd)
    }

    pub fn raw(&self) -> RawFd {
        self.0
    }

    pub fn into_raw(self) -> RawFd {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl From<OwnedFd> for File {
    fn from(fd: OwnedFd) -> Self {
        Self(fd.into_raw_fd())
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open until `self` is dropped.
        unsafe { BorrowedFd::borrow_raw(self.0) }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: `self` owns it.
        unsafe { rustix::io::close(self.0) };
    }
}

/// Detaches the calling thread from the program's table, keeping copies of only `keep`, which is sorted.
pub fn make_private(keep: &[RawFd]) -> Result<()> {
    let close_range = |first: RawFd, last: u32, flags: u32| {
        // SAFETY: the first call unshares the table, so only this thread's copies are closed.
        unsafe { syscall(libc::SYS_close_range, [first as usize, last as usize, flags as usize]) == 0 }
    };
    if !close_range(keep.last().map_or(0, |last| last + 1), u32::MAX, libc::CLOSE_RANGE_UNSHARE) {
        return make_private_slowly(keep);
    }
    let mut first = 0;
    for &kept in keep {
        if first < kept {
            close_range(first, kept as u32 - 1, 0);
        }
        first = kept + 1;
    }
    Ok(())
}

/// Does the work of [`make_private`] on kernels before 5.9.
fn make_private_slowly(keep: &[RawFd]) -> Result<()> {
    // Many filters kill for `unshare` whatever its flags, and the writer has other ways.
    if super::seccomp::may_be_filtered() {
        return Err(Errno::PERM);
    }
    // SAFETY: this thread uses no descriptor of the program's.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::FILES) }?;
    close_all_but(keep)
}

/// Closes the descriptors that a thread with a table of its own has copied from the program's, except `keep`.
pub fn close_all_but(keep: &[RawFd]) -> Result<()> {
    let mut open = Vec::new();
    for_each_name(b"/proc/thread-self/fd", |name| open.extend(str::from_utf8(name).ok().map(str::parse::<RawFd>)))?;
    for fd in open.into_iter().flatten().filter(|fd| !keep.contains(fd)) {
        // SAFETY: a copy that nothing in this table owns.
        unsafe { syscall(libc::SYS_close, [fd as usize]) };
    }
    Ok(())
}

/// Visits the names in a directory. `opendir` would allocate from the program's heap.
pub fn for_each_name(directory: &[u8], mut visit: impl FnMut(&[u8])) -> Result<()> {
    let directory = File::open(directory, OFlags::DIRECTORY)?;
    let mut buffer = Vec::with_capacity(32 << 10);
    let mut entries = RawDir::new(directory, buffer.spare_capacity_mut());
    while let Some(entry) = entries.next() {
        visit(entry?.file_name().to_bytes());
    }
    Ok(())
}

/// Reads the whole of a small file, such as one in /proc.
pub fn read_file(directory: BorrowedFd, path: &str) -> Result<Vec<u8>> {
    let file = File::open_in(directory, path.as_bytes(), OFlags::RDONLY)?;
    let mut contents = Vec::new();
    loop {
        contents.reserve(2048);
        if rustix::io::read(&file, rustix::buffer::spare_capacity(&mut contents))? == 0 {
            return Ok(contents);
        }
    }
}

const MOST_PASSED: usize = 4;

fn datagram_socket() -> Result<File> {
    net::socket_with(AddressFamily::UNIX, net::SocketType::DGRAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)
        .map(File::from)
}

/// A socket to which another descriptor table can send descriptors. Its address is abstract, so it needs no file system
/// and no permission.
pub struct DescriptorReceiver {
    socket: File,
    pub label: ReceiverAddress,
}

pub struct ReceiverAddress {
    address: SocketAddrAny,
    /// A random value that each message must carry, since any process may send to an abstract address.
    secret: [u8; 8],
}

impl DescriptorReceiver {
    pub fn new() -> Result<Self> {
        let socket = datagram_socket()?;
        let family = libc::AF_UNIX as libc::sa_family_t;
        let args = [socket.raw() as usize, &raw const family as usize, size_of_val(&family)];
        // SAFETY: the kernel reads the family alone, and picks an unused name.
        if unsafe { syscall(libc::SYS_bind, args) } != 0 {
            return Err(Errno::ADDRNOTAVAIL);
        }
        let label = ReceiverAddress { address: net::getsockname(&socket)?, secret: super::random().to_ne_bytes() };
        Ok(Self { socket, label })
    }

    /// Receives the descriptors, which have arrived by the time [`ReceiverAddress::send`] returns.
    pub fn receive(self) -> Result<Vec<File>> {
        loop {
            let (mut secret, mut space) =
                ([0; 8], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_PASSED))]);
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let data = &mut [IoSliceMut::new(&mut secret)];
            let received = net::recvmsg(&self.socket, data, &mut control, net::RecvFlags::CMSG_CLOEXEC)?;
            if let Some(RecvAncillaryMessage::ScmRights(passed)) = control.drain().next()
                && secret == self.label.secret
                && !received.flags.contains(net::ReturnFlags::CTRUNC)
            {
                return Ok(passed.map(File::from).collect());
            }
        }
    }
}

impl ReceiverAddress {
    pub fn send(&self, descriptors: &[BorrowedFd]) -> Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_PASSED))];
        let mut control = net::SendAncillaryBuffer::new(&mut space);
        control.push(net::SendAncillaryMessage::ScmRights(descriptors));
        let data = &[IoSlice::new(&self.secret)];
        net::sendmsg_addr(datagram_socket()?, &self.address, data, &mut control, net::SendFlags::NOSIGNAL).map(drop)
    }
}
