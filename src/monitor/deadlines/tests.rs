//! Tests of deadlines, on a simulated clock.

use serde_json::json;

use super::*;
use crate::config::Config;
use crate::ledger::NewDelivery;
use intaked_engine::report::{DeliveryId, Report};

struct Fixture {
    config: Config,
    ledger: Ledger,
}

impl Fixture {
    fn new(keys: &str, start: &str) -> Self {
        let config =
            Config::for_test(&format!("[[inbound.expect]]\nmatch = 'orders_*'\ntimezone = 'Europe/Berlin'\n{keys}"));
        let fixture = Self { ledger: Ledger::open_or_empty(&config).unwrap(), config };
        assert_eq!(fixture.events_at(start), [""; 0]);
        fixture
    }

    fn events_at(&self, time: &str) -> Vec<String> {
        let mut events = Vec::new();
        let mut collect = |event: Event<'_>| match event {
            Event::DeliveryMissing(deadline) => events.push(format!("missing {}", deadline.due)),
            Event::DeliveryLate { deadline, .. } => events.push(format!("late {}", deadline.due)),
            other => panic!("{other:?}"),
        };
        let inbound = &self.config.inbounds[0];
        let now = time.parse().unwrap();
        DeadlineCheck { inbound, ledger: &self.ledger, now, unfiled: &|| &[] }.check_all(&mut collect).unwrap();
        events
    }

    fn file(&self, name: &str, time: &str, reason: Option<&str>) {
        self.file_arrived_at(name, time, time, reason);
    }

    fn file_arrived_at(&self, name: &str, arrived: &str, time: &str, reason: Option<&str>) {
        let id = DeliveryId::generate();
        let outcome = if reason.is_some() { "quarantined" } else { "accepted" };
        let delivery = json!({ "id": id, "inbound": "a", "outcome": outcome, "reason": reason, "storedAs": name, "receivedAt": time, "filedAt": time });
        let report = Report { delivery: serde_json::from_value(delivery).unwrap(), ..Report::new(name.into(), 1) };
        let arrived_at = arrived.parse().unwrap();
        let filed = NewDelivery {
            report: &report,
            delivery: report.delivery.as_ref().unwrap(),
            excerpt: &report.excerpt,
            arrived_at,
            has_hook: false,
            line_end: None,
        };
        self.ledger.record(&[filed]).unwrap();
    }
}

#[test]
fn each_deadline_is_missed_once_also_while_the_daemon_is_down() {
    let fixture = Fixture::new("by = '30 6 * * MON-FRI'\nexcept = ['2027-01-06']", "2027-01-01T12:00:00Z");
    assert_eq!(fixture.events_at("2027-01-04T05:29:59Z"), [""; 0]);
    assert_eq!(fixture.events_at("2027-01-04T05:30:00Z"), ["missing 2027-01-04T05:30:00Z"]);
    assert_eq!(fixture.events_at("2027-01-04T05:30:00Z"), [""; 0]);
    assert_eq!(
        fixture.events_at("2027-01-07T09:00:00Z"),
        ["missing 2027-01-05T05:30:00Z", "missing 2027-01-07T05:30:00Z"]
    );
}

#[test]
fn only_a_good_delivery_within_the_span_counts() {
    let fixture = Fixture::new("by = '30 6 * * *'\nwithin = '2h'", "2027-01-04T00:00:00Z");
    fixture.file("orders_early", "2027-01-04T03:00:00Z", None);
    fixture.file("orders_bad", "2027-01-04T04:00:00Z", Some("invalid"));
    fixture.file("other", "2027-01-04T05:00:00Z", None);
    assert_eq!(fixture.events_at("2027-01-04T06:00:00Z"), ["missing 2027-01-04T05:30:00Z"]);
    fixture.file("orders_late", "2027-01-04T07:00:00Z", None);
    assert_eq!(fixture.events_at("2027-01-04T07:00:01Z"), ["late 2027-01-04T05:30:00Z"]);
    fixture.file("orders_again", "2027-01-05T05:00:00Z", Some("duplicate"));
    assert_eq!(fixture.events_at("2027-01-05T06:00:00Z"), ["missing 2027-01-05T05:30:00Z"]);
}

#[test]
fn a_file_that_arrived_in_time_meets_that_deadline_and_not_the_next() {
    let fixture = Fixture::new("by = '30 6 * * *'", "2027-01-04T00:00:00Z");
    fixture.file_arrived_at("orders_1", "2027-01-04T05:29:59Z", "2027-01-04T05:30:01Z", None);
    assert_eq!(fixture.events_at("2027-01-04T06:00:00Z"), [""; 0]);
    assert_eq!(fixture.events_at("2027-01-05T06:00:00Z"), ["missing 2027-01-05T05:30:00Z"]);
}

#[test]
fn a_day_with_no_deadline_closes_no_span() {
    let fixture = Fixture::new("by = '30 6 * * *'\nexcept = ['2027-01-05', '2027-01-06']", "2027-01-04T12:00:00Z");
    fixture.file("orders_1", "2027-01-04T20:00:00Z", None);
    assert_eq!(fixture.events_at("2027-01-07T12:00:00Z"), [""; 0]);
}

#[test]
fn deadlines_are_judged_after_the_clock_is_set_back() {
    let fixture = Fixture::new("by = '30 6 * * *'", "2027-01-05T12:00:00Z");
    assert_eq!(fixture.events_at("2027-01-04T12:00:00Z"), [""; 0]);
    assert_eq!(fixture.events_at("2027-01-05T06:00:00Z"), ["missing 2027-01-05T05:30:00Z"]);
}

#[test]
fn an_hour_that_is_skipped_or_repeated_has_its_deadline_once() {
    let spring = Fixture::new("by = '30 2 * * *'", "2027-03-27T12:00:00Z");
    assert_eq!(
        spring.events_at("2027-03-29T12:00:00Z"),
        ["missing 2027-03-28T01:00:00Z", "missing 2027-03-29T00:30:00Z"]
    );
    let autumn = Fixture::new("by = '30 2 * * *'", "2027-10-30T12:00:00Z");
    assert_eq!(autumn.events_at("2027-10-31T00:45:00Z"), ["missing 2027-10-31T00:30:00Z"]);
    assert_eq!(autumn.events_at("2027-11-01T12:00:00Z"), ["missing 2027-11-01T01:30:00Z"]);
}
