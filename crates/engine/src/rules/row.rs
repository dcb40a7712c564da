//! The values of one record while it is checked. A value is borrowed from the chunk until
//! something rewrites it, and the buffers for that are reused, so no value allocates.

/// What has happened to a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// It is spelled as the profile describes the input.
    #[default]
    Read,
    /// It is a computed number: a plain decimal with a point.
    Plain,
    /// It has a finding that leaves it without meaning, so nothing else is made of it.
    Unreadable,
}

#[derive(Debug, Default)]
struct Slot<'a> {
    /// `None` when the value is in `owned`.
    borrowed: Option<&'a str>,
    owned: String,
    state: State,
    /// Its screen has passed it, so its rules need not run.
    is_good: bool,
}

#[derive(Debug)]
pub struct Row<'a> {
    slots: Vec<Slot<'a>>,
}

impl<'a> Row<'a> {
    pub fn new(width: usize) -> Self {
        Self { slots: std::iter::repeat_with(Slot::default).take(width).collect() }
    }

    #[inline(always)]
    pub fn text(&self, column: usize) -> &str {
        let slot = &self.slots[column];
        slot.borrowed.unwrap_or(&slot.owned)
    }

    #[inline(always)]
    pub fn state(&self, column: usize) -> State {
        self.slots[column].state
    }

    #[inline(always)]
    pub fn is_good(&self, column: usize) -> bool {
        self.slots[column].is_good
    }

    #[inline(always)]
    pub fn set(&mut self, column: usize, text: &'a str) {
        self.set_screened(column, text, false);
    }

    #[inline(always)]
    pub fn set_screened(&mut self, column: usize, text: &'a str, is_good: bool) {
        let slot = &mut self.slots[column];
        (slot.borrowed, slot.state, slot.is_good) = (Some(text), State::Read, is_good);
    }

    /// Empties the value, and returns the buffer to write the new one into.
    #[inline]
    pub fn rewrite(&mut self, column: usize, state: State) -> &mut String {
        let slot = &mut self.slots[column];
        (slot.borrowed, slot.state, slot.is_good) = (None, state, false);
        slot.owned.clear();
        &mut slot.owned
    }

    #[inline]
    pub fn mark_unreadable(&mut self, column: usize) {
        self.slots[column].state = State::Unreadable;
    }
}
