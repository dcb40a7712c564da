//! The zip archive of an Office Open XML workbook, whose parts find one another through relationships.

use std::collections::HashMap;
use std::io::Read;

use super::failure::{check_name, damaged, past_limit};
use super::xml::{Node, Xml};
use crate::format::container::{Container, Member};
use crate::report::Failure;

/// The most that a list of sheets, styles or relationships may take.
const MAX_LIST_BYTES: u64 = 64 << 20;

pub struct Package<'c, 'a> {
    container: &'c mut Container<'a>,
    /// By their names in lower case, without a leading slash.
    parts: HashMap<String, Member>,
}

pub struct Relationship {
    pub id: String,
    /// The last word of its type, such as `worksheet`.
    pub kind: String,
    pub part: String,
}

impl<'c, 'a> Package<'c, 'a> {
    pub fn new(container: &'c mut Container<'a>, members: Vec<Member>) -> Self {
        let named = |member: Member| Some((resolve("", member.name()?), member));
        Self { container, parts: members.into_iter().filter_map(named).collect() }
    }

    pub fn has(&self, part: &str) -> bool {
        self.parts.contains_key(part)
    }

    pub fn open(&mut self, part: &str) -> Result<Box<dyn Read + Send + '_>, Failure> {
        self.container.open(self.parts.get(part).ok_or_else(|| damaged("one of its parts is missing"))?)
    }

    /// Opens a part whose content is kept in memory.
    pub fn open_list(&mut self, part: &str) -> Result<Box<dyn Read + Send + '_>, Failure> {
        let mut bytes = Vec::new();
        if self.open(part)?.take(MAX_LIST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_LIST_BYTES {
            return Err(past_limit("64 MiB for its lists of sheets and styles"));
        }
        Ok(Box::new(std::io::Cursor::new(bytes)))
    }

    /// The parts that `part` refers to. Those of the package itself belong to `""`.
    pub fn relationships(&mut self, part: &str) -> Result<Vec<Relationship>, Failure> {
        let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
        let mut xml = Xml::new(self.open_list(&resolve(folder, &format!("_rels/{name}.rels")))?);
        let mut found = Vec::new();
        loop {
            match xml.next()? {
                Node::Open(tag) if tag.name() == "Relationship" => {
                    let part = resolve(folder, &tag.get("Target").unwrap_or_default());
                    let kind = tag.get("Type").unwrap_or_default().rsplit('/').next().unwrap_or_default().to_owned();
                    // Other targets are links, which may be long.
                    if kind == "worksheet" {
                        check_name(&part)?;
                    }
                    found.push(Relationship { id: tag.get("Id").unwrap_or_default().into(), kind, part });
                }
                Node::End => return Ok(found),
                _ => {}
            }
        }
    }
}

/// The part that the first relationship of this kind leads to.
pub fn part_of_kind<'r>(relationships: &'r [Relationship], kind: &str) -> Option<&'r str> {
    relationships.iter().find(|relationship| relationship.kind == kind).map(|relationship| &*relationship.part)
}

/// The parts that hold cells, by the ids of their relationships.
pub fn worksheets(relationships: &[Relationship]) -> HashMap<&str, &str> {
    let worksheets = relationships.iter().filter(|relationship| relationship.kind == "worksheet");
    worksheets.map(|relationship| (&*relationship.id, &*relationship.part)).collect()
}

fn resolve(folder: &str, target: &str) -> String {
    let folder = if target.starts_with(['/', '\\']) { "" } else { folder };
    let mut names = Vec::new();
    for name in folder.split('/').chain(target.split(['/', '\\'])) {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            _ => names.push(name),
        }
    }
    names.join("/").to_ascii_lowercase()
}
