//! Compiles each `equals` into a total, and into the roles that record types play in it.

use super::compiler::Compiler;
use super::records::LocatedSpec;
use super::spec::{EqualsSpec, Severity};
use super::table::TypeLayout;
use crate::report::escape::segment;
use crate::rules::decimal::Decimal;
use crate::rules::sequence::Sequence;
use crate::rules::total::{Total, TotalPosition, TotalRole};

impl Compiler<'_> {
    pub fn totals(&mut self, specs: &[LocatedSpec], types: &mut [TypeLayout]) -> Vec<Total> {
        let mut totals = Vec::new();
        for (owner, located) in specs.iter().enumerate() {
            for (column, spec) in located.record.columns.iter().enumerate() {
                let Some(equals) = &spec.equals else { continue };
                let pointer = format!("{}/equals", self.column_pointer(located, column));
                if located.path.is_empty() {
                    self.problem(&pointer, "equals needs records");
                    continue;
                }
                let Some((roles, sensitive)) = self.roles(&pointer, equals, (owner, column), types) else { continue };
                for (record_type, role) in roles {
                    types[record_type].roles.push((totals.len(), role));
                }
                let name = &types[owner].record.columns[column].name;
                let path = format!("{}/columns/{}/equals", located.path, segment(name));
                let modulo = equals
                    .modulo
                    .as_ref()
                    .map(|literal| Decimal::from_json(&literal.text).filter(|modulo| *modulo > Decimal::default()));
                self.problem_if(modulo == Some(None), &pointer, "modulo", "modulo is a number above 0");
                totals.push(Total {
                    rule: self.book.add(path, "equals", Some(name), spec.severity == Some(Severity::Warning)),
                    description: description(equals),
                    modulo: modulo.flatten(),
                    per: equals.per.map(Into::into),
                    up_to: equals.up_to.map(Into::into),
                    sensitive,
                    copies_value: equals.value.is_some(),
                    position: TotalPosition::After,
                });
            }
        }
        totals
    }

    /// The roles of record types in the total, in the order in which they apply, and whether the total involves
    /// a sensitive column.
    fn roles(
        &mut self,
        pointer: &str,
        spec: &EqualsSpec,
        (owner, declaring_column): (usize, usize),
        types: &[TypeLayout],
    ) -> Option<(Vec<(usize, TotalRole)>, bool)> {
        let names: Vec<_> = types.iter().map(|layout| layout.record.name.as_str()).collect();
        let declaring_rules = &types[owner].record.columns[declaring_column].rules;
        let mut sensitive = declaring_rules.sensitive;
        let mut operand = |compiler: &mut Self, key: &str, name: &str| {
            let pointer = format!("{pointer}/{key}");
            let (record_type, column) = compiler
                .ok_or_problem(&pointer, name.split_once('.').ok_or_else(|| "write this as type.column".to_owned()))?;
            let record_type = compiler.find(&pointer, "record type", record_type, &names)?;
            let column = compiler.find_column(&pointer, column, &types[record_type].record)?;
            sensitive |= types[record_type].record.columns[column].rules.sensitive;
            Some((record_type, column))
        };
        let filter = |compiler: &mut Self, record_type: usize| {
            compiler.conditions(&format!("{pointer}/where"), spec.filter.as_ref(), &types[record_type].record)
        };
        let declaration = (owner, TotalRole::Declare { column: declaring_column });
        let mut roles = vec![(owner, TotalRole::Open)];
        match (&spec.value, &spec.count, &spec.sum) {
            (Some(name), None, None) => {
                let adds_up = spec.filter.is_some() || spec.modulo.is_some() || spec.outside.is_some();
                self.problem_if(adds_up, pointer, "value", "where, outside and modulo go with count and sum");
                let (record_type, column) = operand(self, "value", name)?;
                roles.push((record_type, TotalRole::Remember { column }));
            }
            (None, Some(record_types), None) => {
                for name in record_types.as_slice() {
                    let record_type = self.find(&format!("{pointer}/count"), "record type", name, &names)?;
                    roles.push((record_type, TotalRole::Count { filter: filter(self, record_type) }));
                }
            }
            (None, None, Some(operands)) => {
                for name in operands.as_slice() {
                    let (record_type, column) = operand(self, "sum", name)?;
                    let adds = types[record_type].record.columns[column].rules.value_type.is_number()
                        || spec.prefix.is_some()
                        || is_routing_number(&types[record_type], column);
                    self.problem_if(!adds, pointer, "sum", &format!("{name} must have the type integer or decimal"));
                    roles.push((
                        record_type,
                        TotalRole::Sum {
                            column,
                            prefix: spec.prefix.map(Into::into),
                            filter: filter(self, record_type),
                        },
                    ));
                }
            }
            _ => return self.ok_or_problem(pointer, Err("equals takes one of value, count and sum".into())),
        }
        self.problem_if(
            spec.value.is_none() && !declaring_rules.value_type.is_number(),
            pointer,
            "",
            "a count or sum needs a column of type integer or decimal",
        );
        self.problem_if(spec.per.is_some() && spec.count.is_none(), pointer, "per", "per goes with count");
        self.problem_if(spec.up_to.is_some() && spec.count.is_none(), pointer, "upTo", "upTo goes with count");
        self.problem_if(spec.prefix.is_some() && spec.sum.is_none(), pointer, "prefix", "prefix goes with sum");
        roles.push(declaration);
        if let Some([first, last]) = &spec.outside {
            // The two records themselves stand outside.
            let pointer = format!("{pointer}/outside");
            roles.push((self.find(&pointer, "record type", first, &names)?, TotalRole::Pause(true)));
            roles.insert(0, (self.find(&pointer, "record type", last, &names)?, TotalRole::Pause(false)));
        }
        if let Some(since) = &spec.since {
            // A record that starts a new scope is counted in that scope. If it also states the total, the total
            // is compared before the scope is reset.
            let record_type = self.find(&format!("{pointer}/since"), "record type", since, &names)?;
            if record_type == owner {
                roles.push((record_type, TotalRole::Close))
            } else {
                roles.insert(0, (record_type, TotalRole::Reset))
            }
        }
        Some((roles, sensitive))
    }
}

/// Decides for each total whether it stands in a header or a trailer. `declared` has the types' names in the
/// profile's order.
pub fn decide_positions(
    totals: &mut [Total],
    types: &mut [TypeLayout],
    sequence: Option<&Sequence>,
    declared: &[String],
) {
    for (index, total) in totals.iter_mut().enumerate() {
        let with_role = |is_wanted: fn(&TotalRole) -> bool| {
            let plays = |record_type: &usize| {
                types[*record_type].roles.iter().any(|(total_index, role)| *total_index == index && is_wanted(role))
            };
            (0..types.len()).filter(plays).collect::<Vec<_>>()
        };
        let [owner] = with_role(|role| matches!(role, TotalRole::Open))[..] else { continue };
        let mut operands = with_role(|role| {
            matches!(role, TotalRole::Count { .. } | TotalRole::Sum { .. } | TotalRole::Remember { .. })
        });
        operands.retain(|record_type| *record_type != owner);
        let listed_at = |record_type: usize| declared.iter().position(|name| *name == types[record_type].record.name);
        total.position = match sequence {
            Some(sequence) if operands.iter().any(|&record_type| !sequence.may_precede(record_type, owner)) => {
                TotalPosition::Before
            }
            None if !operands.is_empty() => {
                let is_listed_first = operands.iter().any(|&record_type| listed_at(owner) < listed_at(record_type));
                TotalPosition::Unknown { operands, is_listed_first }
            }
            _ => TotalPosition::After,
        };
        if total.position == TotalPosition::After {
            types[owner].roles.retain(|(total_index, role)| *total_index != index || !matches!(role, TotalRole::Open));
        }
    }
}

fn is_routing_number(layout: &TypeLayout, column: usize) -> bool {
    matches!(layout.record.columns[column].rules.value_type, crate::rules::value::ValueType::Aba)
}

fn description(spec: &EqualsSpec) -> String {
    let mut description = match (&spec.value, &spec.count, &spec.sum) {
        (_, Some(_), _) if spec.per.is_some() => "the number of blocks".to_owned(),
        (_, Some(record_types), _) => format!("the number of {} records", record_types.as_slice().join(" and ")),
        (.., Some(operands)) => format!("the sum of {}", operands.as_slice().join(" and ")),
        (value, ..) => value.clone().unwrap_or_default(),
    };
    if let Some([first, last]) = &spec.outside {
        description.extend([" outside ", first, " to ", last]);
    }
    if let Some(since) = &spec.since {
        description.extend([" since the last ", since]);
    }
    if let Some(most) = spec.up_to {
        description.push_str(&format!(", counted up to {most},"));
    }
    description
}
