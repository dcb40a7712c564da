//! Turns the valid rows of a batch into Arrow arrays. A value has its column's type exactly, or it is null.

use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, PrimitiveBuilder, StringBuilder, StringViewBuilder};
use arrow_array::types::{
    Date32Type, Decimal128Type, Int64Type, Time64MicrosecondType, Time64NanosecondType, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use arrow_array::{ArrayRef, ArrowPrimitiveType};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use jiff::civil::{Date, Time};

use super::canonical;
use super::interface::Rows;
use super::layout::{ColumnSource, OutputLayout};
use crate::rules::batch::Row;
use crate::rules::column::Column;
use crate::rules::date::Moment;
use crate::rules::decimal::MAX_DIGITS;
use crate::rules::fault::Faults;
use crate::rules::output_type::{OutputType, Resolution};
use crate::rules::value::Value;

/// What a message says of a value that its column's type cannot hold.
type Complaint = &'static str;

const TOO_LARGE_INTEGER: Complaint =
    "does not fit the output's 64-bit integer; give the column a larger maximum, which makes it a decimal there";
const UNFIT_DECIMAL: Complaint = "has more digits, before or after the point, than the output's decimal column holds";
const TOO_FINE: Complaint =
    "has more than six digits of a second; state a format that has them all, such as HH:mm:ss.SSSSSSSSS";
const TOO_FAR: Complaint = "lies outside the years 1677 to 2262, which is all that a column of nanoseconds holds";
const END_OF_DAY: Complaint =
    "is the end of a day, which the output's time of day cannot hold; give the column the type string to keep it";
const TIME_WITH_OFFSET: Complaint =
    "has an offset, which the output's time of day cannot hold; state a format with the offset, which keeps it as text";

pub struct ArrowLayout<'a> {
    pub layout: OutputLayout<'a>,
    pub schema: SchemaRef,
    types: Vec<OutputType>,
    uses_views: bool,
}

/// The valid rows of one batch.
#[derive(Default)]
pub struct Arrays {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
    /// The values that are null because they are not of their column's type.
    pub nulled: u64,
    /// How many of the batch's records were invalid when the arrays were built.
    invalid_records: u64,
}

impl<'a> ArrowLayout<'a> {
    pub fn new(layout: OutputLayout<'a>, uses_views: bool) -> Self {
        let type_at = |position| match layout.output_type(position) {
            OutputType::Decimal { scale: None } => OutputType::Text,
            output_type => output_type,
        };
        let types: Vec<_> = (0..layout.names.len()).map(type_at).collect();
        let fields = layout
            .names
            .iter()
            .zip(&types)
            .map(|(name, output_type)| Field::new(*name, data_type(*output_type, uses_views), true));
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), layout, types, uses_views }
    }

    /// Builds the arrays, and adds a fault for each value that they cannot hold. Text always fits, so a caller
    /// that wants only the faults can do without it.
    pub fn prepare(&self, rows: Rows<'_>, faults: &mut Faults, with_text: bool) -> Arrays {
        canonical::guard_centuries(&self.layout, rows, faults);
        let (arrays, misfits) = self.build(rows, faults, with_text);
        for Misfit { column, row, index, complaint } in misfits {
            canonical::refuse(column, row, index, complaint, faults);
        }
        arrays
    }

    /// Builds the arrays again if rows have become invalid since [`ArrowLayout::prepare`], which is rare.
    pub fn update(&self, arrays: &mut Arrays, rows: Rows<'_>, faults: &Faults) {
        if arrays.invalid_records != faults.invalid_records() {
            *arrays = self.build(rows, faults, true).0;
        }
    }

    fn build<'r>(&'r self, rows: Rows<'r>, faults: &Faults, with_text: bool) -> (Arrays, Vec<Misfit<'r>>) {
        let rows: Vec<_> = rows.valid(faults).collect();
        let mut builder = ArrayBuilder {
            layout: &self.layout,
            rows: &rows,
            uses_views: self.uses_views,
            misfits: Vec::new(),
            nulled: 0,
        };
        let wanted =
            self.types.iter().enumerate().filter(|(_, output_type)| with_text || **output_type != OutputType::Text);
        let columns = wanted.map(|(position, output_type)| builder.array(position, *output_type)).collect();
        let invalid_records = faults.invalid_records();
        (Arrays { columns, rows: rows.len(), nulled: builder.nulled, invalid_records }, builder.misfits)
    }
}

fn data_type(output_type: OutputType, uses_views: bool) -> DataType {
    let unit = |resolution| match resolution {
        Resolution::Microsecond => TimeUnit::Microsecond,
        Resolution::Nanosecond => TimeUnit::Nanosecond,
    };
    match output_type {
        OutputType::Text if uses_views => DataType::Utf8View,
        OutputType::Text => DataType::Utf8,
        OutputType::Integer => DataType::Int64,
        OutputType::Decimal { scale } => DataType::Decimal128(MAX_DIGITS, scale.unwrap_or(0).cast_signed()),
        OutputType::Boolean => DataType::Boolean,
        OutputType::Date => DataType::Date32,
        OutputType::Time(resolution) => DataType::Time64(unit(resolution)),
        OutputType::Timestamp { resolution, is_utc } => {
            DataType::Timestamp(unit(resolution), is_utc.then(|| "UTC".into()))
        }
    }
}

struct Misfit<'a> {
    column: &'a Column,
    row: Row<'a>,
    index: usize,
    complaint: Complaint,
}

struct ArrayBuilder<'a, 'r> {
    layout: &'a OutputLayout<'a>,
    /// Each with the index of its record type.
    rows: &'r [(usize, Row<'a>)],
    uses_views: bool,
    misfits: Vec<Misfit<'a>>,
    nulled: u64,
}

impl<'a> ArrayBuilder<'a, '_> {
    fn array(&mut self, position: usize, output_type: OutputType) -> ArrayRef {
        use Resolution::{Microsecond, Nanosecond};
        let place = (position, data_type(output_type, self.uses_views));
        match output_type {
            OutputType::Text => self.texts(position),
            OutputType::Integer => self.primitives::<Int64Type>(place, |column, row, index| {
                let units = column.typed_number(row, index)?.units_at(0);
                Some(units.and_then(|units| units.try_into().ok()).ok_or(TOO_LARGE_INTEGER))
            }),
            OutputType::Decimal { scale } => self.primitives::<Decimal128Type>(place, |column, row, index| {
                Some(column.typed_number(row, index)?.units_at(scale?).ok_or(UNFIT_DECIMAL))
            }),
            OutputType::Boolean => {
                let mut array = BooleanBuilder::with_capacity(self.rows.len());
                let convert = |column: &Column, row, index| match column.value(row, index)? {
                    Value::Boolean(boolean) => Some(Ok(boolean)),
                    _ => None,
                };
                self.convert_each(position, convert, |value| array.append_option(value));
                Arc::new(array.finish())
            }
            OutputType::Date => self.moments::<Date32Type>(place, |moment| Ok(moment.days())),
            OutputType::Time(Microsecond) => {
                self.moments::<Time64MicrosecondType>(place, |moment| microseconds(time_of_day(moment)?))
            }
            OutputType::Time(Nanosecond) => {
                self.moments::<Time64NanosecondType>(place, |moment| nanoseconds(time_of_day(moment)?))
            }
            OutputType::Timestamp { resolution: Microsecond, .. } => {
                self.moments::<TimestampMicrosecondType>(place, |moment| {
                    // Databases write their last moment for "never", each with as many nines as it has digits.
                    let is_never =
                        moment.date() == Date::MAX && moment.time() > Time::constant(23, 59, 59, 999_999_000);
                    microseconds(if is_never { moment.instant() / 1000 * 1000 } else { moment.instant() })
                })
            }
            OutputType::Timestamp { resolution: Nanosecond, .. } => {
                self.moments::<TimestampNanosecondType>(place, |moment| nanoseconds(moment.instant()))
            }
        }
    }

    fn texts(&mut self, position: usize) -> ArrayRef {
        let sources = &self.layout.sources;
        let lengths = self.rows.iter().map(|&(record_type, row)| match sources[record_type][position] {
            ColumnSource::Column(index) => row.cell(index).len(),
            ColumnSource::TypeName | ColumnSource::Absent => 0,
        });
        if self.uses_views {
            // A view holds a short text itself.
            let bytes: usize = lengths.filter(|&length| length > 12).sum();
            let mut array =
                StringViewBuilder::with_capacity(self.rows.len()).with_fixed_block_size(bytes.max(256) as u32);
            self.spell_each(position, |text| array.append_option(text));
            Arc::new(array.finish())
        } else {
            let mut array = StringBuilder::with_capacity(self.rows.len(), lengths.sum());
            self.spell_each(position, |text| array.append_option(text));
            Arc::new(array.finish())
        }
    }

    #[inline(always)]
    fn spell_each(&mut self, position: usize, mut append: impl FnMut(Option<&str>)) {
        let OutputLayout { table, sources, today, .. } = self.layout;
        let mut scratch = String::new();
        for &(record_type, row) in self.rows {
            let record = &table.types[record_type].record;
            let text = match sources[record_type][position] {
                ColumnSource::Column(index) => {
                    canonical::spell(&record.columns[index], row, index, *today, &mut scratch)
                }
                ColumnSource::TypeName => Some(&*record.name),
                ColumnSource::Absent => Some(""),
            };
            self.nulled += u64::from(text.is_none());
            append(text.filter(|text| !text.is_empty()));
        }
    }

    fn moments<T: ArrowPrimitiveType>(
        &mut self,
        place: (usize, DataType),
        convert: impl Fn(Moment) -> Result<T::Native, Complaint>,
    ) -> ArrayRef {
        let today = self.layout.today;
        self.primitives::<T>(place, |column, row, index| match canonical::value(column, row, index, today)? {
            Value::Moment(moment) => Some(convert(moment)),
            _ => None,
        })
    }

    fn primitives<T: ArrowPrimitiveType>(
        &mut self,
        (position, data_type): (usize, DataType),
        convert: impl Fn(&Column, Row<'a>, usize) -> Option<Result<T::Native, Complaint>>,
    ) -> ArrayRef {
        let mut array = PrimitiveBuilder::<T>::with_capacity(self.rows.len()).with_data_type(data_type);
        self.convert_each(position, convert, |value| array.append_option(value));
        Arc::new(array.finish())
    }

    /// `convert` returns `None` for a value that is not of its column's type, which has had its warning.
    #[inline(always)]
    fn convert_each<T>(
        &mut self,
        position: usize,
        convert: impl Fn(&Column, Row<'a>, usize) -> Option<Result<T, Complaint>>,
        mut append: impl FnMut(Option<T>),
    ) {
        let OutputLayout { table, sources, .. } = self.layout;
        for &(record_type, row) in self.rows {
            append(match sources[record_type][position] {
                ColumnSource::Column(index) if !row.cell(index).is_empty() => {
                    let column = &table.types[record_type].record.columns[index];
                    let misfit = |complaint| self.misfits.push(Misfit { column, row, index, complaint });
                    let value = convert(column, row, index).and_then(|converted| converted.map_err(misfit).ok());
                    self.nulled += u64::from(value.is_none());
                    value
                }
                _ => None,
            });
        }
    }
}

/// In nanoseconds.
fn time_of_day(moment: Moment) -> Result<i128, Complaint> {
    if moment.is_end_of_day {
        Err(END_OF_DAY)
    } else if moment.offset_seconds() == 0 {
        Ok(moment.time().duration_since(Time::MIN).as_nanos())
    } else {
        Err(TIME_WITH_OFFSET)
    }
}

fn microseconds(nanoseconds: i128) -> Result<i64, Complaint> {
    if nanoseconds % 1000 == 0 { Ok((nanoseconds / 1000) as i64) } else { Err(TOO_FINE) }
}

fn nanoseconds(nanoseconds: i128) -> Result<i64, Complaint> {
    nanoseconds.try_into().map_err(|_| TOO_FAR)
}
