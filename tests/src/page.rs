//! Reads the Markdown pages of the manual.

use crate::project;
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use std::fs;
use std::ops::Range;

/// A Markdown file, or one section of it.
#[derive(Clone)]
pub struct Page {
    /// The file's path from the project's root.
    pub path: String,
    pub text: String,
}

/// A fenced or indented block of code.
pub struct Block {
    /// The words after the opening fence. An indented block has none.
    pub language: String,
    pub code: String,
}

/// An element of a page, such as a heading or a table cell.
struct Element<'a> {
    tag: Tag<'a>,
    /// Its text without markup.
    text: String,
    /// Its place in the page's source.
    range: Range<usize>,
}

impl Page {
    pub fn named(path: &str) -> Self {
        let text = fs::read_to_string(project().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"));
        Self { path: path.to_owned(), text }
    }

    /// The pages in the project's root, and those at any depth under `docs`, sorted by path.
    pub fn all() -> Vec<Self> {
        let mut pages = Vec::new();
        let mut folders = vec![project().to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap() {
                let path = entry.unwrap().path();
                let relative = path.strip_prefix(project()).unwrap();
                if path.is_dir() && relative.starts_with("docs") {
                    folders.push(path);
                } else if path.extension().is_some_and(|extension| extension == "md") {
                    pages.push(Self::named(relative.to_str().unwrap()));
                }
            }
        }
        pages.sort_by(|a, b| a.path.cmp(&b.path));
        pages
    }

    fn parser(&self) -> Parser<'_> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES)
    }

    /// All its elements, in the order in which they begin.
    fn elements(&self) -> Vec<Element<'_>> {
        let mut elements: Vec<Element> = Vec::new();
        let mut open = Vec::new();
        for (event, range) in self.parser().into_offset_iter() {
            match event {
                Event::Start(tag) => {
                    open.push(elements.len());
                    elements.push(Element { tag, text: String::new(), range });
                }
                Event::End(_) => {
                    open.pop();
                }
                Event::Text(text) | Event::Code(text) => {
                    for &index in &open {
                        elements[index].text += &text;
                    }
                }
                _ => {}
            }
        }
        elements
    }

    /// The parts that begin with a second-level heading, each with that heading.
    pub fn sections(&self) -> Vec<(String, Self)> {
        let mut headings = self.elements();
        headings.retain(|element| element.tag.to_end() == TagEnd::Heading(HeadingLevel::H2));
        let mut sections = Vec::new();
        for (position, heading) in headings.iter().enumerate() {
            let end = headings.get(position + 1).map_or(self.text.len(), |next| next.range.start);
            let text = self.text[heading.range.end..end].to_owned();
            sections.push((heading.text.clone(), Self { path: self.path.clone(), text }));
        }
        sections
    }

    #[track_caller]
    pub fn section(&self, heading: &str) -> Self {
        let found = self.sections().into_iter().find(|(other, _)| other == heading);
        found.unwrap_or_else(|| panic!("{} has no section {heading:?}", self.path)).1
    }

    pub fn blocks(&self) -> Vec<Block> {
        let block = |element: Element| match element.tag {
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => Some(Block { language: info.into(), code: element.text }),
            Tag::CodeBlock(CodeBlockKind::Indented) => Some(Block { language: String::new(), code: element.text }),
            _ => None,
        };
        self.elements().into_iter().filter_map(block).collect()
    }

    pub fn code_in(&self, language: &str) -> Vec<String> {
        self.blocks().into_iter().filter(|block| block.language == language).map(|block| block.code).collect()
    }

    /// The text of each span of inline code.
    pub fn spans(&self) -> Vec<String> {
        let span = |event| match event {
            Event::Code(code) => Some(code.into_string()),
            _ => None,
        };
        self.parser().filter_map(span).collect()
    }

    /// The text of the first cell in each table row, headers left out.
    pub fn first_cells(&self) -> Vec<String> {
        let elements = self.elements();
        elements.windows(2).filter(|pair| pair[0].tag == Tag::TableRow).map(|pair| pair[1].text.clone()).collect()
    }

    /// The names by which links reach its headings.
    pub fn anchors(&self) -> Vec<String> {
        let headings = self.elements().into_iter().filter(|element| matches!(element.tag, Tag::Heading { .. }));
        headings.map(|heading| Self::anchor(&heading.text)).collect()
    }

    /// The anchor that GitHub makes of a heading.
    pub fn anchor(heading: &str) -> String {
        heading.to_lowercase().replace(' ', "-").replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    }

    /// The targets of its links and images.
    pub fn links(&self) -> Vec<String> {
        let target = |event| match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url.into_string()),
            _ => None,
        };
        self.parser().filter_map(target).collect()
    }
}
