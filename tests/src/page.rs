//! Reads the Markdown pages of the manual.

use crate::project;
use crate::scratch::file_names;

#[derive(Clone)]
pub struct Page {
    /// From the project's root.
    pub path: String,
    pub text: String,
}

pub struct Block {
    /// What follows the opening fence. An indented block has none.
    pub language: String,
    pub code: String,
}

impl Page {
    pub fn named(path: &str) -> Self {
        let text = std::fs::read_to_string(project().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"));
        Self { path: path.to_owned(), text }
    }

    pub fn all() -> Vec<Self> {
        let paths = ["", "docs/"].into_iter().flat_map(|folder| {
            file_names(&project().join(folder)).into_iter().map(move |name| format!("{folder}{name}"))
        });
        paths.filter(|path| path.ends_with(".md")).map(|path| Self::named(&path)).collect()
    }

    /// The parts that begin with a heading of the second level, each with its heading.
    pub fn sections(&self) -> impl Iterator<Item = (&str, Self)> {
        self.text.split("\n## ").skip(1).map(|section| {
            let (heading, text) = section.split_once('\n').unwrap_or((section, ""));
            (heading, Self { path: self.path.clone(), text: text.to_owned() })
        })
    }

    #[track_caller]
    pub fn section(&self, heading: &str) -> Self {
        let found = self.sections().find(|(other, _)| *other == heading);
        found.unwrap_or_else(|| panic!("{} has no section {heading:?}", self.path)).1
    }

    /// All that is not in a fenced block.
    pub fn prose(&self) -> String {
        self.text.split("\n```").step_by(2).collect()
    }

    pub fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        for (position, part) in self.text.split("\n```").enumerate() {
            if position % 2 == 1 {
                let (language, code) = part.split_once('\n').unwrap_or((part, ""));
                blocks.push(Block { language: language.to_owned(), code: format!("{code}\n") });
                continue;
            }
            for paragraph in part.split("\n\n").filter(|paragraph| paragraph.starts_with("    ")) {
                let code = paragraph.lines().map(|line| format!("{}\n", line.trim_start())).collect();
                blocks.push(Block { language: String::new(), code });
            }
        }
        blocks
    }

    pub fn code_in(&self, language: &str) -> Vec<String> {
        self.blocks().into_iter().filter(|block| block.language == language).map(|block| block.code).collect()
    }

    /// What stands between backticks.
    pub fn spans(&self) -> Vec<String> {
        self.prose().split('`').skip(1).step_by(2).map(|span| span.replace('\n', " ")).collect()
    }

    /// The names by which links reach its headings, as GitHub makes them.
    pub fn anchors(&self) -> Vec<String> {
        let headings = self.prose();
        let headings = headings.lines().filter(|line| line.starts_with('#'));
        headings.map(|line| Self::anchor(line.trim_start_matches('#').trim())).collect()
    }

    pub fn anchor(heading: &str) -> String {
        heading.to_lowercase().replace(' ', "-").replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    }

    /// The targets of its links and images.
    pub fn links(&self) -> Vec<String> {
        let words: String = self.prose().split('`').step_by(2).collect();
        words.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0.to_owned())).collect()
    }
}
