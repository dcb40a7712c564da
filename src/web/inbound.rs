//! One inbound: what its partner must send, and the sizes of its last deliveries.

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use intaked_engine::Specification;
use jiff::Timestamp;

use super::chart::Chart;
use super::downloads::attachment;
use super::page::{self, Frame, PageResult, blocking, render};
use super::visit::Visit;
use crate::config::{Inbound, Route};
use crate::ledger::HistoryFilter;

const CHARTED_DELIVERIES: u32 = 60;

#[derive(Template)]
#[template(path = "console/inbound.html")]
struct InboundPage<'a> {
    frame: &'a Frame,
    name: &'a str,
    chart: Chart,
    sections: Vec<Section>,
}

#[derive(Template)]
#[template(path = "specification_page.html")]
struct SpecificationPage<'a> {
    name: &'a str,
    sections: Vec<Section>,
}

/// One kind of file.
struct Section {
    title: String,
    /// What the inbound demands, besides the profile.
    inbound_rules: Vec<String>,
    specification: Specification,
}

pub async fn page(Extension(visit): Extension<Visit>, Path(name): Path<String>) -> PageResult {
    blocking(move || {
        let sections = sections(visit.inbound(&name)?);
        let last = HistoryFilter { inbounds: vec![name.clone()], limit: CHARTED_DELIVERIES, ..Default::default() };
        let chart = Chart::of_records(&visit.ledger.history(&last)?);
        Ok(render(&InboundPage { frame: &visit.frame, name: &name, chart, sections }))
    })
    .await
}

pub async fn download(Extension(visit): Extension<Visit>, Path(name): Path<String>) -> PageResult {
    let page = SpecificationPage { name: &name, sections: sections(visit.inbound(&name)?) };
    Ok(attachment(&format!("{name}.specification.html"), page.to_string()))
}

fn sections(inbound: &Inbound) -> Vec<Section> {
    let mut sections = vec![Section {
        title: "Sending".into(),
        inbound_rules: sending_rules(inbound),
        specification: Default::default(),
    }];
    for route in &inbound.routes {
        let title = match &route.glob {
            Some(glob) => format!("Files named {}", glob.source()),
            None if inbound.routes.len() > 1 => "All other files".to_owned(),
            None => "Each file".to_owned(),
        };
        let mut specification = route.profile.specification();
        let members = std::mem::take(&mut specification.members);
        sections.push(Section { title, inbound_rules: step_rules(route), specification });
        let member = |(glob, specification)| Section {
            title: format!("In that archive: {glob}"),
            inbound_rules: Vec::new(),
            specification,
        };
        sections.extend(members.into_iter().map(member));
    }
    sections
}

fn sending_rules(inbound: &Inbound) -> Vec<String> {
    let example = "orders.csv".as_ref();
    let mut rules = vec!["Upload under a name that ends in .part, and rename the file when it is complete.".to_owned()];
    let companions =
        [(&inbound.name_rules.marker, "an empty file"), (&inbound.name_rules.checksum, "its SHA-256 in a file")];
    for (template, what) in companions.into_iter().filter_map(|(template, what)| Some((template.as_ref()?, what))) {
        rules.push(format!(
            "After a file such as orders.csv, upload {what} named {}.",
            template.apply(example).display()
        ));
    }
    for series in inbound.series.iter().filter(|series| series.has_numbers()) {
        rules.push(format!("Files named {} are numbered, without gaps or repeats.", series.glob.source()));
    }
    for expectation in &inbound.expectations {
        let next: Vec<_> = expectation.deadlines_after(Timestamp::now()).take(3).collect();
        let in_zone =
            |due: &Timestamp| due.to_zoned_datetime(expectation.timezone.clone()).strftime("%a %F %R %Z").to_string();
        let next: Vec<_> = next.iter().map(in_zone).collect();
        rules.push(format!(
            "A file named {} is due by each deadline. The next are {}.",
            expectation.glob.source(),
            next.join("; ")
        ));
    }
    rules.push(format!("A file has at most {}.", page::size(&inbound.max_size)));
    rules
}

fn step_rules(Route { steps, .. }: &Route) -> Vec<String> {
    let pgp = steps.pgp.as_ref().map(|pgp| match (pgp.decrypts(), pgp.verifies()) {
        (true, true) => "The file is signed with your PGP key, and encrypted to ours.",
        (true, false) => "The file is encrypted to our PGP key.",
        (false, _) => "The file is signed with your PGP key.",
    });
    let program = (steps.prepare.is_some() || steps.verify.is_some())
        .then_some("The file first goes through a further step, as agreed with you.");
    pgp.into_iter().chain(program).map(String::from).collect()
}
