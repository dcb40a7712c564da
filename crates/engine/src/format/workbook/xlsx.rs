//! .xlsx and .xlsm: the parts that all sheets share (ECMA-376, part 1, section 18).

use super::book::{Book, Cells, SheetInfo};
use super::number_format::Styles;
use super::package::{Package, part_of_kind, worksheets};
use super::shared_strings::SharedStrings;
use super::xlsx_cells::{Context, XlsxCells, plain_text, unescaped};
use super::xml::{Node, Xml};
use crate::report::Failure;

pub struct Xlsx<'c, 'a> {
    package: Package<'c, 'a>,
    sheets: Vec<SheetInfo>,
    /// For each sheet.
    parts: Vec<String>,
    context: Context,
}

impl<'c, 'a> Xlsx<'c, 'a> {
    pub fn open(mut package: Package<'c, 'a>, main_part: &str) -> Result<Self, Failure> {
        let relationships = package.relationships(main_part)?;
        let worksheets = worksheets(&relationships);
        let (mut sheets, mut parts, mut context) = (Vec::new(), Vec::new(), Context::default());
        let mut xml = Xml::new(package.open_list(main_part)?);
        loop {
            match xml.next()? {
                // An extension has an element of the same name, without the attribute.
                Node::Open(tag) if tag.name() == "workbookPr" => context.is_1904 |= tag.is_true("date1904"),
                Node::Open(tag) if tag.name() == "calcPr" => {
                    let skips_on_save = tag.get("calcOnSave").is_some() && !tag.is_true("calcOnSave");
                    let is_manual = tag.get("calcMode").is_some_and(|mode| mode == "manual");
                    context.is_uncalculated = tag.is_true("fullCalcOnLoad") || is_manual && skips_on_save;
                }
                Node::Open(tag) if tag.name() == "sheet" => {
                    let part = tag.get("id").and_then(|id| worksheets.get(&*id));
                    let name = unescaped(&tag.get("name").unwrap_or_default()).into();
                    let is_visible = tag.get("state").is_none_or(|state| state == "visible");
                    SheetInfo { name, is_visible, has_cells: part.is_some() }.add_to(&mut sheets)?;
                    parts.push(part.copied().unwrap_or_default().to_owned());
                }
                Node::End => break,
                _ => {}
            }
        }
        drop(xml);
        let existing =
            |kind, package: &Package<'_, '_>| part_of_kind(&relationships, kind).filter(|part| package.has(part));
        if let Some(part) = existing("styles", &package) {
            context.styles = read_styles(Xml::new(package.open_list(part)?))?;
        }
        if let Some(part) = existing("sharedStrings", &package) {
            context.strings = read_strings(Xml::new(package.open(part)?))?;
        }
        Ok(Self { package, sheets, parts, context })
    }
}

impl Book for Xlsx<'_, '_> {
    fn sheets(&self) -> &[SheetInfo] {
        &self.sheets
    }

    fn cells(&mut self, sheet: usize) -> Result<Box<dyn Cells + '_>, Failure> {
        Ok(Box::new(XlsxCells::new(Xml::new(self.package.open(&self.parts[sheet])?), &self.context)))
    }
}

fn read_styles(mut xml: Xml<'_>) -> Result<Styles, Failure> {
    let mut styles = Styles::default();
    loop {
        let is_section = xml.depth == 1;
        match xml.next()? {
            // Other sections have elements of the same names.
            Node::Open(tag) if is_section && !matches!(tag.name(), "numFmts" | "cellXfs") => xml.skip_element()?,
            Node::Open(tag) if tag.name() == "xf" => styles.push_style(tag.number("numFmtId")?.unwrap_or(0)),
            Node::Open(tag) if tag.name() == "numFmt" => {
                styles.define_format(tag.number("numFmtId")?.unwrap_or(0), &tag.get("formatCode").unwrap_or_default());
            }
            Node::End => return Ok(styles),
            _ => {}
        }
    }
}

fn read_strings(mut xml: Xml<'_>) -> Result<SharedStrings, Failure> {
    let (mut strings, mut text) = (SharedStrings::default(), String::new());
    loop {
        match xml.next()? {
            Node::Open(tag) if tag.name() == "si" => {
                text.clear();
                xml.text_within(Some("t"), "rPh", &mut text)?;
                strings.push(&unescaped(&text))?;
                while let Some(item) = xml.buffered().strip_prefix(b"<si>")
                    && let Some((text, rest)) = plain_text(item)
                    && let (Ok(text), Some(rest)) = (str::from_utf8(text), rest.strip_prefix(b"</si>"))
                {
                    strings.push(&unescaped(text))?;
                    xml.consume(xml.buffered().len() - rest.len());
                }
            }
            Node::End => return Ok(strings),
            _ => {}
        }
    }
}
