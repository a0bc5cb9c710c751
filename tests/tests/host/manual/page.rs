//! A page of the manual, taken apart.

use std::{fmt::Display, fs};

use bpfapp_tests::{files, paths};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Page {
    /// Its path in the work tree.
    pub name: String,
    pub blocks: Vec<Block>,
    pub headings: Vec<String>,
    /// Each with its line.
    pub links: Vec<(usize, String)>,
    /// What stands between backticks, each with its line.
    pub spans: Vec<(usize, String)>,
}

pub struct Block {
    pub line: usize,
    pub language: String,
    pub text: String,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let docs = files::list(paths::work_tree().join("docs"));
        let docs = docs.iter().filter(|it| it.ends_with(".md")).map(|it| format!("docs/{it}"));
        docs.chain(["README.md".into()]).map(|name| Self::read(&name)).collect()
    }

    pub fn read(name: &str) -> Self {
        Self::parse(name, &fs::read_to_string(paths::work_tree().join(name)).unwrap())
    }

    pub fn parse(name: &str, markdown: &str) -> Self {
        let mut page = Self { name: name.into(), ..Self::default() };
        let (mut text, mut language) = (String::new(), String::new());
        for (event, span) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            let line = || markdown[..span.start].matches('\n').count() + 1;
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(language) => language.to_string(),
                        CodeBlockKind::Indented => "indented".into(),
                    };
                }
                Event::End(TagEnd::CodeBlock) => {
                    let (language, text) = (language.clone(), text.clone());
                    page.blocks.push(Block { line: line(), language, text });
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push((line(), dest_url.to_string()));
                }
                Event::Text(more) => text += &more,
                Event::Code(code) => {
                    text += &code;
                    page.spans.push((line(), code.to_string()));
                }
                _ => {}
            }
        }
        page
    }

    /// Whether `block` is a file that a command or a drop-in of this page names.
    pub fn uses(&self, block: &Block) -> bool {
        let mut users = self
            .blocks
            .iter()
            .filter(|it| it.line != block.line && matches!(&*it.language, "console" | "toml"));
        block.file_name().is_some_and(|name| users.any(|user| user.text.contains(name)))
    }

    pub fn fault(&self, line: usize, cause: impl Display) -> String {
        format!("{}:{line}: {cause}", self.name)
    }
}

impl Block {
    /// The file that its first line names, in a comment or a diff's header.
    pub fn file_name(&self) -> Option<&str> {
        let (mark, name) = self.text.lines().next()?.split_once(' ')?;
        let is_name = name.contains('.') && !name.contains([' ', '/']);
        (matches!(mark, "#" | "//" | "---") && is_name).then_some(name)
    }
}
