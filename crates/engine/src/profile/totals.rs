//! Compiles each `equals` into a total, and into the roles that record types play in it.

use super::compiler::Compiler;
use super::records::Specs;
use super::spec::{EqualsSpec, Severity};
use super::table::TypeLayout;
use crate::report::escape::segment;
use crate::rules::decimal::Decimal;
use crate::rules::sequence::Sequence;
use crate::rules::total::{Position, Role, Total};

impl Compiler<'_> {
    pub fn totals(&mut self, specs: &[Specs], types: &mut [TypeLayout]) -> Vec<Total> {
        let mut totals = Vec::new();
        for (owner, specs) in specs.iter().enumerate() {
            for (column, spec) in specs.record.columns.iter().enumerate() {
                let Some(equals) = &spec.equals else { continue };
                let pointer = format!("{}/equals", self.place(specs, column));
                if specs.path.is_empty() {
                    self.problem(&pointer, "equals needs records");
                    continue;
                }
                let Some((roles, sensitive)) = self.roles(&pointer, equals, (owner, column), types) else { continue };
                for (kind, role) in roles {
                    types[kind].roles.push((totals.len(), role));
                }
                let name = &types[owner].record.columns[column].name;
                let path = format!("{}/columns/{}/equals", specs.path, segment(name));
                let modulo = equals
                    .modulo
                    .as_ref()
                    .map(|literal| Decimal::from_json(&literal.text).filter(|modulo| *modulo > Decimal::default()));
                self.refuse(modulo == Some(None), &pointer, "modulo", "modulo is a number above 0");
                totals.push(Total {
                    rule: self.book.add(path, "equals", Some(name), spec.severity == Some(Severity::Warning)),
                    noun: noun(equals),
                    modulo: modulo.flatten(),
                    per: equals.per.map(Into::into),
                    up_to: equals.up_to.map(Into::into),
                    sensitive,
                    copies: equals.value.is_some(),
                    position: Position::After,
                });
            }
        }
        totals
    }

    /// What each type does to the total, in order, and whether it involves a sensitive column.
    fn roles(
        &mut self,
        pointer: &str,
        spec: &EqualsSpec,
        (owner, claimed): (usize, usize),
        types: &[TypeLayout],
    ) -> Option<(Vec<(usize, Role)>, bool)> {
        let names: Vec<_> = types.iter().map(|layout| layout.record.name.as_str()).collect();
        let own = &types[owner].record.columns[claimed].rules;
        let mut sensitive = own.sensitive;
        let mut operand = |compiler: &mut Self, key: &str, name: &str| {
            let pointer = format!("{pointer}/{key}");
            let (kind, column) = compiler
                .accept(&pointer, name.split_once('.').ok_or_else(|| "write this as type.column".to_owned()))?;
            let kind = compiler.find(&pointer, "record type", kind, &names)?;
            let column = compiler.find_column(&pointer, column, &types[kind].record)?;
            sensitive |= types[kind].record.columns[column].rules.sensitive;
            Some((kind, column))
        };
        let filter = |compiler: &mut Self, kind: usize| {
            compiler.conditions(&format!("{pointer}/where"), spec.filter.as_ref(), &types[kind].record)
        };
        let claim = (owner, Role::Claim { column: claimed });
        let mut roles = vec![(owner, Role::Open)];
        match (&spec.value, &spec.count, &spec.sum) {
            (Some(name), None, None) => {
                let adds_up = spec.filter.is_some() || spec.modulo.is_some();
                self.refuse(adds_up, pointer, "value", "where and modulo go with count and sum");
                let (kind, column) = operand(self, "value", name)?;
                roles.push((kind, Role::Remember { column }));
            }
            (None, Some(kinds), None) => {
                for name in kinds.as_slice() {
                    let kind = self.find(&format!("{pointer}/count"), "record type", name, &names)?;
                    roles.push((kind, Role::Count { filter: filter(self, kind) }));
                }
            }
            (None, None, Some(operands)) => {
                for name in operands.as_slice() {
                    let (kind, column) = operand(self, "sum", name)?;
                    let adds = types[kind].record.columns[column].rules.value_type.is_number()
                        || spec.prefix.is_some()
                        || is_routing_number(&types[kind], column);
                    self.refuse(!adds, pointer, "sum", &format!("{name} must have the type integer or decimal"));
                    roles.push((
                        kind,
                        Role::Sum { column, prefix: spec.prefix.map(Into::into), filter: filter(self, kind) },
                    ));
                }
            }
            _ => return self.accept(pointer, Err("equals takes one of value, count and sum".into())),
        }
        self.refuse(
            spec.value.is_none() && !own.value_type.is_number(),
            pointer,
            "",
            "a count or sum needs a column of type integer or decimal",
        );
        self.refuse(spec.per.is_some() && spec.count.is_none(), pointer, "per", "per goes with count");
        self.refuse(spec.up_to.is_some() && spec.count.is_none(), pointer, "upTo", "upTo goes with count");
        self.refuse(spec.prefix.is_some() && spec.sum.is_none(), pointer, "prefix", "prefix goes with sum");
        roles.push(claim);
        if let Some(since) = &spec.since {
            // A record that opens a span counts in it; one that closes its own span is judged first.
            let kind = self.find(&format!("{pointer}/since"), "record type", since, &names)?;
            if kind == owner { roles.push((kind, Role::Close)) } else { roles.insert(0, (kind, Role::Reset)) }
        }
        Some((roles, sensitive))
    }
}

/// Finds where each total stands. `declared` has the types' names as the profile lists them.
pub fn place(totals: &mut [Total], types: &mut [TypeLayout], sequence: Option<&Sequence>, declared: &[String]) {
    for (index, total) in totals.iter_mut().enumerate() {
        let with_role = |is_wanted: fn(&Role) -> bool| {
            let plays = |kind: &usize| types[*kind].roles.iter().any(|(own, role)| *own == index && is_wanted(role));
            (0..types.len()).filter(plays).collect::<Vec<_>>()
        };
        let [owner] = with_role(|role| matches!(role, Role::Open))[..] else { continue };
        let mut operands =
            with_role(|role| matches!(role, Role::Count { .. } | Role::Sum { .. } | Role::Remember { .. }));
        operands.retain(|kind| *kind != owner);
        let listed_at = |kind: usize| declared.iter().position(|name| *name == types[kind].record.name);
        total.position = match sequence {
            Some(sequence) if operands.iter().any(|&kind| !sequence.may_precede(kind, owner)) => Position::Before,
            None if !operands.is_empty() => {
                let is_listed_first = operands.iter().any(|&kind| listed_at(owner) < listed_at(kind));
                Position::Unknown { operands, is_listed_first }
            }
            _ => Position::After,
        };
        if total.position == Position::After {
            types[owner].roles.retain(|(own, role)| *own != index || !matches!(role, Role::Open));
        }
    }
}

fn is_routing_number(layout: &TypeLayout, column: usize) -> bool {
    matches!(layout.record.columns[column].rules.value_type, crate::rules::value::ValueType::Aba)
}

fn noun(spec: &EqualsSpec) -> String {
    let mut noun = match (&spec.value, &spec.count, &spec.sum) {
        (_, Some(_), _) if spec.per.is_some() => "the number of blocks".to_owned(),
        (_, Some(kinds), _) => format!("the number of {} records", kinds.as_slice().join(" and ")),
        (.., Some(operands)) => format!("the sum of {}", operands.as_slice().join(" and ")),
        (value, ..) => value.clone().unwrap_or_default(),
    };
    if let Some(since) = &spec.since {
        noun.extend([" since the last ", since]);
    }
    if let Some(most) = spec.up_to {
        noun.push_str(&format!(", counted up to {most},"));
    }
    noun
}
