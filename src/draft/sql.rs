//! SQL `CREATE TABLE`, also from a script. Only the table's own definition is parsed, so the
//! statements around it may be of any dialect.

use sqlparser::ast::{
    BinaryOperator, ColumnDef, ColumnOption, Expr, InTarget, IndexColumn, Spanned, TableConstraint, UnaryOperator,
};
use sqlparser::dialect::{Dialect, GenericDialect, MsSqlDialect, MySqlDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::{Draft, Import, Keys, at_line};
use crate::rules::decimal::{Decimal, MAX_DIGITS};

pub fn import(text: &str, import: &Import) -> Result<Draft, String> {
    let attempt = |dialect: &dyn Dialect| read_table(text, dialect, import);
    let Definition { columns, constraints, notes } = attempt(&GenericDialect)
        .or_else(|error| attempt(&MsSqlDialect {}).or_else(|_| attempt(&MySqlDialect {})).map_err(|_| error))?;
    let mut table =
        Table { draft: Draft::new("csv", Some("SQL"), import.encoding), columns: Vec::new(), keys: Vec::new() };
    columns.iter().for_each(|column| table.add_column(column));
    columns.iter().for_each(|column| table.add_options(column));
    constraints.iter().for_each(|constraint| table.add_constraint(constraint));

    let Table { mut draft, columns, mut keys } = table;
    keys.sort_by_key(|key| !key.is_primary);
    draft.profile.set("uniqueBy", keys.first().map(|key| key.names.clone()));
    keys.iter().skip(1).for_each(|key| {
        draft.note(
            key.line,
            format_args!("a profile has one uniqueBy, so UNIQUE ({}) is not carried over", key.names.join(", ")),
        )
    });
    draft.profile.set("columns", columns);
    draft.notes.extend(notes);
    Ok(draft)
}

struct Definition {
    columns: Vec<ColumnDef>,
    constraints: Vec<TableConstraint>,
    notes: Vec<String>,
}

fn read_table(text: &str, dialect: &dyn Dialect, import: &Import) -> Result<Definition, String> {
    // What follows a token that cannot be read, such as the rows of a dump, is lost; the tables come first.
    let mut tokens = Vec::new();
    let unread = Tokenizer::new(dialect, text).tokenize_with_location_into_buf(&mut tokens).err();
    let mut notes = Vec::from_iter(
        unread.map(|error| at_line(error.location.line as usize, "the script cannot be read from here on")),
    );
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let is = |token: &TokenWithSpan, keyword| matches!(&token.token, Token::Word(word) if word.keyword == keyword);
    let statements = |verb: Keyword| {
        let tokens = &tokens;
        (0..tokens.len()).filter(move |&index| is(&tokens[index], verb)).filter_map(move |index| {
            let rest = &tokens[index + 1..];
            let rest = &rest[rest.iter().take(4).position(|token| is(token, Keyword::TABLE))? + 1..];
            let end = rest.iter().position(|token| {
                token.token == Token::SemiColon || is(token, Keyword::CREATE) || is(token, Keyword::ALTER)
            });
            let mut parser =
                Parser::new(dialect).with_tokens_with_locations(rest[..end.unwrap_or(rest.len())].to_vec());
            let _ = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS])
                || parser.parse_keyword(Keyword::ONLY);
            let name = parser.parse_object_name(false).ok()?;
            let parts: Vec<_> = name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect();
            Some((parts.join("."), parser))
        })
    };
    let (name, mut parser) = import
        .choose("table", statements(Keyword::CREATE).map(|(name, parser)| (name.clone(), (name, parser))).collect())?;
    let unreadable = |error: ParserError| format!("the table {name} cannot be read: {error}");
    let (columns, mut constraints) = parser.parse_columns().map_err(unreadable)?;
    if columns.is_empty() {
        return Err(format!("the table {name} lists no columns"));
    }
    let leftover = |parser: &Parser<'_>, what: &str| {
        let next = parser.peek_token();
        matches!(&next.token, Token::Word(word) if !word.value.eq_ignore_ascii_case("GO") && !word.value.eq_ignore_ascii_case("OWNER"))
            .then(|| at_line(line(&next.span), format_args!("{what}{} … is not carried over", next.token)))
    };
    notes.extend(leftover(&parser, ""));
    // Dumps add their keys afterwards.
    let is_ours = |other: &str| other.rsplit('.').zip(name.rsplit('.')).all(|(a, b)| a.eq_ignore_ascii_case(b));
    for (_, mut parser) in statements(Keyword::ALTER).filter(|(altered, _)| is_ours(altered)) {
        let _ = parser.parse_keywords(&[Keyword::WITH, Keyword::CHECK]);
        while parser.parse_keyword(Keyword::ADD) {
            let line = line(&parser.peek_token().span);
            let constraint = parser.parse_optional_table_constraint().map_err(unreadable)?;
            constraints
                .push(constraint.ok_or_else(|| at_line(line, "ALTER TABLE adds a column; put it into CREATE TABLE"))?);
            let _ = parser.consume_token(&Token::Comma);
        }
        notes.extend(leftover(&parser, "ALTER TABLE "));
    }
    for start in (1..tokens.len())
        .filter(|&index| is(&tokens[index - 1], Keyword::CREATE) && is(&tokens[index], Keyword::UNIQUE))
    {
        let table = tokens[start..].iter().take_while(|token| token.token != Token::LParen).last();
        if table.is_some_and(|table| matches!(&table.token, Token::Word(word) if is_ours(&word.value))) {
            notes.push(at_line(line(&tokens[start].span), "CREATE UNIQUE INDEX is not carried over; see uniqueBy"));
        }
    }
    Ok(Definition { columns, constraints, notes })
}

struct Key {
    names: Vec<String>,
    is_primary: bool,
    line: usize,
}

struct Table {
    draft: Draft,
    columns: Vec<Keys>,
    keys: Vec<Key>,
}

impl Table {
    fn add_column(&mut self, definition: &ColumnDef) {
        let spelled = definition.data_type.to_string();
        let (kind, arguments) = spelled.split_once('(').unwrap_or((&spelled, ""));
        let kind = kind.to_ascii_uppercase().replace(['[', ']', '"'], "");
        let mut numbers = arguments.split([',', ')', ' ']).filter_map(|number| number.parse::<usize>().ok());
        let (size, places) = (numbers.next(), numbers.next().unwrap_or(0));
        let column = Keys::named(&definition.name.value);
        let is_unsigned = spelled.contains("UNSIGNED");
        let integer = |column: Keys, bits: u32| match is_unsigned {
            true => column.with("type", "integer").with("minimum", 0).with("maximum", u64::MAX >> (64 - bits)),
            false => column
                .with("type", "integer")
                .with("minimum", i64::MIN >> (64 - bits))
                .with("maximum", i64::MAX >> (64 - bits)),
        };
        let column = match kind.split(' ').next().filter(|_| !spelled.ends_with("[]")).unwrap_or_default() {
            "CHAR" | "CHARACTER" | "VARCHAR" | "VARCHAR2" | "NCHAR" | "NVARCHAR" | "NVARCHAR2" | "TEXT" | "NTEXT"
            | "CLOB" | "STRING" => column.with("maxLength", size),
            "SMALLINT" | "INT2" | "SMALLSERIAL" => integer(column, 16),
            "INT" | "INTEGER" | "INT4" | "SERIAL" => integer(column, 32),
            "BIGINT" | "INT8" | "BIGSERIAL" => integer(column, 64),
            // Its range differs between databases.
            "TINYINT" | "MEDIUMINT" => column.with("type", "integer"),
            "DECIMAL" | "DEC" | "NUMERIC" | "NUMBER"
                if let Some(digits) = size.filter(|digits| (places.max(1)..=MAX_DIGITS.into()).contains(digits)) =>
            {
                let mut largest = "9".repeat(digits - places);
                if places > 0 {
                    largest = format!("{largest:0>1}.{}", "9".repeat(places));
                }
                let column = column
                    .with("type", if places > 0 { "decimal" } else { "integer" })
                    .with("maxDecimals", (places > 0).then_some(places));
                let (minimum, maximum) = (column.literal(&format!("-{largest}")), column.literal(&largest));
                column.with("minimum", minimum).with("maximum", maximum)
            }
            "DECIMAL" | "DEC" | "NUMERIC" | "NUMBER" | "MONEY" | "SMALLMONEY" | "REAL" | "FLOAT" | "FLOAT4"
            | "FLOAT8" | "DOUBLE" | "DECFLOAT" => column.with("type", "decimal"),
            "BOOLEAN" | "BOOL" | "BIT" if size.is_none_or(|size| size == 1) => column.with("type", "boolean"),
            "DATE" => column.with("type", "date"),
            "TIME" | "TIMETZ" => column.with("type", "time"),
            "TIMESTAMP" | "TIMESTAMPTZ" | "DATETIME" | "DATETIME2" | "SMALLDATETIME" | "DATETIMEOFFSET" => {
                column.with("type", "datetime")
            }
            "UUID" | "UNIQUEIDENTIFIER" => column.with("type", "uuid"),
            "ENUM" => column.with(
                "enum",
                arguments
                    .trim_start_matches('\'')
                    .trim_end_matches("')")
                    .split("', '")
                    .map(|value| value.replace("''", "'"))
                    .collect::<Vec<_>>(),
            ),
            _ => {
                self.draft.note(
                    line(&definition.name.span),
                    format_args!("the type {spelled} is not carried over, so {} is any text", definition.name.value),
                );
                column
            }
        };
        self.columns.push(column);
    }

    fn column(&mut self, name: &str) -> Option<&mut Keys> {
        self.columns.iter_mut().find(|column| column.text("name").eq_ignore_ascii_case(name))
    }

    fn add_options(&mut self, definition: &ColumnDef) {
        let (name, line) = (&definition.name.value, line(&definition.name.span));
        for option in definition.options.iter().map(|option| &option.option) {
            match option {
                ColumnOption::Null => {}
                ColumnOption::NotNull => self.column(name).into_iter().for_each(|column| column.set("required", true)),
                ColumnOption::Comment(text) => {
                    self.column(name).into_iter().for_each(|column| column.set("description", text.as_str()))
                }
                ColumnOption::PrimaryKey(_) | ColumnOption::Unique(_) => {
                    self.add_key(vec![name.clone()], matches!(option, ColumnOption::PrimaryKey(_)), line)
                }
                ColumnOption::Check(check) if self.add_check(&check.expr).is_some() => {}
                other => self.draft.note(line, format_args!("{other} is not carried over")),
            }
        }
    }

    fn add_constraint(&mut self, constraint: &TableConstraint) {
        let names = |columns: &[IndexColumn]| {
            columns.iter().map(|column| identifier(&column.column.expr).map(String::from)).collect::<Option<_>>()
        };
        let line = line(&constraint.span());
        match constraint {
            TableConstraint::PrimaryKey(key) if let Some(names) = names(&key.columns) => {
                self.add_key(names, true, line)
            }
            TableConstraint::Unique(key) if let Some(names) = names(&key.columns) => self.add_key(names, false, line),
            TableConstraint::Check(check) if self.add_check(&check.expr).is_some() => {}
            other => self.draft.note(line, format_args!("{other} is not carried over")),
        }
    }

    fn add_key(&mut self, mut names: Vec<String>, is_primary: bool, line: usize) {
        for name in &mut names {
            if let Some(column) = self.column(name) {
                column.set("required", is_primary.then_some(true));
                *name = column.text("name").to_owned();
            }
        }
        self.keys.push(Key { names, is_primary, line });
    }

    /// Carries over `IN`, `BETWEEN`, `>=` and `<=` with constants, and an `AND` of those.
    fn add_check(&mut self, check: &Expr) -> Option<()> {
        let mut bound = |name: &Expr, key, value: &Expr, step: i64| {
            let column = self.column(identifier(name)?).filter(|column| column.is_number())?;
            let text = constant(value)?;
            // For an integer, above 0 is from 1.
            let text = if step == 0 {
                text
            } else {
                text.parse::<i64>().ok().filter(|_| column.text("type") == "integer")?.checked_add(step)?.to_string()
            };
            // Of two bounds, the tighter.
            let old = column.0.get(key).and_then(|old| Decimal::from_json(old.to_string().trim_matches('"')));
            let new = Decimal::from_json(&text)?;
            if old.is_none_or(|old| (new > old) == (key == "minimum")) {
                column.set(key, column.literal(&text));
            }
            Some(())
        };
        match check {
            Expr::Nested(inner) => self.add_check(inner),
            Expr::Between { expr, negated: false, low, high } => {
                bound(expr, "minimum", low, 0).and(bound(expr, "maximum", high, 0))
            }
            Expr::BinaryOp { left, op, right } => match op {
                BinaryOperator::And => self.add_check(left).and(self.add_check(right)),
                BinaryOperator::GtEq | BinaryOperator::Gt => {
                    bound(left, "minimum", right, (*op == BinaryOperator::Gt).into())
                }
                BinaryOperator::LtEq | BinaryOperator::Lt => {
                    bound(left, "maximum", right, -i64::from(*op == BinaryOperator::Lt))
                }
                _ => None,
            },
            Expr::In { expr, target: InTarget::List(list), negated: false, .. } => {
                let column = self.column(identifier(expr)?)?;
                column.set(
                    "enum",
                    list.iter().map(|value| Some(column.literal(&constant(value)?))).collect::<Option<Vec<_>>>()?,
                );
                Some(())
            }
            _ => None,
        }
    }
}

fn line(span: &sqlparser::tokenizer::Span) -> usize {
    span.start.line as usize
}

fn identifier(expression: &Expr) -> Option<&str> {
    if let Expr::Identifier(name) = expression { Some(&name.value) } else { None }
}

fn constant(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Nested(inner) => constant(inner),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => Some(format!("-{}", constant(expr)?)),
        Expr::Value(value) if let sqlparser::ast::Value::Number(number, _) = &value.value => Some(number.to_string()),
        Expr::Value(value) => value.value.clone().into_string(),
        _ => None,
    }
}
