//! A model check of the protocol by which hosts take an inbound over.
//!
//! One delivery with a marker is filed as a report and a copy, while a stranger may take its name and so force a
//! second plan. Owners start one after another, at any moment. Each step of an owner is one system call or one
//! transaction. An owner that is never scheduled again has died, and one that is scheduled late was frozen.

mod owner;
mod world;

use stateright::{Checker, Model, Property};

use self::owner::{Safeguards, Step};
use self::world::{Name, World};

struct Protocol {
    owners: usize,
    safeguards: Safeguards,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    /// `choice` says which file a drain moves next.
    Owner {
        index: usize,
        choice: usize,
    },
    StrangerTakesName,
}

type State = (World, [Step; world::MAX_OWNERS]);

const SAFE: &str = "the delivery is published at most once, and after its report";
const COMPLETE: &str = "once the latest owner rests, the delivery is filed and its marker is gone";

impl Model for Protocol {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![(World::default(), [Step::Raise; world::MAX_OWNERS])]
    }

    fn actions(&self, (world, steps): &State, actions: &mut Vec<Action>) {
        for (index, step) in steps.iter().enumerate().take(self.owners.min(world.epoch + 1)) {
            actions.extend((0..step.choices(world)).map(|choice| Action::Owner { index, choice }));
        }
        if !world.is_name_taken && world.deliveries == 0 && steps.iter().any(Step::is_publishing) {
            actions.push(Action::StrangerTakesName);
        }
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let (mut world, mut steps) = *state;
        match action {
            Action::Owner { index, choice } => {
                steps[index] = steps[index].take(index, choice, &mut world, self.safeguards)
            }
            Action::StrangerTakesName => world.is_name_taken = true,
        }
        // A deposed owner that is about to confirm its epoch can only stop. Stopping it now saves many states.
        for step in &mut steps[..world.epoch.saturating_sub(1)] {
            if step.needs_epoch(self.safeguards) {
                *step = Step::Stopped;
            }
        }
        Some((world, steps))
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(SAFE, |_, (world, _): &State| world.deliveries <= 1 && !world.has_lacked_report),
            Property::always(COMPLETE, |_, (world, steps): &State| match steps[world.epoch.saturating_sub(1)] {
                Step::Resting => {
                    let has_one_report =
                        world.has_report[Name::Plain as usize] != world.has_report[Name::WithId as usize];
                    world.deliveries == 1 && has_one_report && world.is_recorded && !world.has_marker
                }
                // Nothing but a takeover may make a step fail.
                step => step != Step::Stopped,
            }),
            Property::sometimes("the last owner finishes a second plan", |protocol: &Self, (world, steps): &State| {
                steps[protocol.owners - 1] == Step::Resting && world.has_report[Name::WithId as usize]
            }),
        ]
    }
}

fn check(owners: usize, safeguards: Safeguards) -> impl Checker<Protocol> {
    let failures = stateright::HasDiscoveries::AnyFailures;
    Protocol { owners, safeguards }.checker().finish_when(failures).threads(2).spawn_dfs().join()
}

fn assert_holds(owners: usize) {
    let checker = check(owners, Safeguards::ALL);
    checker.assert_properties();
    println!("{owners} owners: {} states", checker.unique_state_count());
}

#[test]
fn the_protocol_holds_for_three_owners() {
    assert_holds(3);
}

#[test]
#[ignore = "slow"]
fn the_protocol_holds_for_four_owners() {
    assert_holds(4);
}

#[test]
fn the_protocol_fails_without_either_safeguard() {
    let without_fence = Safeguards { removes_old_folders: false, ..Safeguards::ALL };
    let without_doubt = Safeguards { doubts_absence: false, ..Safeguards::ALL };
    for safeguards in [without_fence, without_doubt] {
        let checker = check(3, safeguards);
        assert!(checker.discovery(SAFE).or(checker.discovery(COMPLETE)).is_some(), "{safeguards:?}");
    }
}
