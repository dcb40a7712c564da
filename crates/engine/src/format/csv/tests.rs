use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::format::source::{Chunk, Ending, ReadError, Source};

/// Each record's line and values, then the line of the failure.
type ReadResult = (Vec<(u32, Vec<String>)>, Option<u32>);

fn read(text: &str, dialect: &Dialect, chunk_bytes: usize) -> ReadResult {
    let mut source = Source::new(Box::new(text.as_bytes()), chunk_bytes, 0);
    let (mut chunk, mut fields, mut records, mut first_line) = (Chunk::default(), Vec::new(), Vec::new(), 1);
    while matches!(chunk.ending, Ending::More) {
        source.next(&mut chunk, |bytes| dialect.cut(bytes));
        let (text, ending) = chunk.text();
        let mut tokenizer = Tokenizer::new(text.as_bytes(), dialect, &ending);
        loop {
            match tokenizer.next(&mut fields) {
                Ok(Some(record)) => records.push((first_line + record.line, dialect.values(text, &fields))),
                Ok(None) => break,
                Err(ReadError { line, .. }) => return (records, Some(first_line + line)),
            }
        }
        first_line += tokenizer.position().1;
    }
    (records, None)
}

/// Replays the case under every chunk size.
#[track_caller]
fn assert_reads(dialect: &Dialect, text: &str, expected: &str) {
    for chunk_bytes in 1..=text.len() + 1 {
        let (records, failure) = read(text, dialect, chunk_bytes);
        let records = records.iter().map(|(line, values)| format!("{line}:{}", values.join("·")));
        let seen: Vec<_> = records.chain(failure.map(|line| format!("{line}:!"))).collect();
        assert_eq!(seen.join(" "), expected, "{text:?} in chunks of {chunk_bytes}");
    }
}

#[test]
fn reads_the_default_dialect() {
    for (text, expected) in [
        ("a,b\r\nc,\rd\n", "1:a·b 2:c· 3:d"),
        ("\"a\"\"\",\"b\r\nc\"\nd", "1:a\"·b\r\nc 3:d"),
        ("5\" nail,x\n5\" nail,y\n", "1:5\" nail·x 2:5\" nail·y"),
        ("a, \"b, c\" ,d", "1:a·b, c·d"),
        ("a\n\n\"\"\nb\n\x1a", "1:a 2: 3: 4:b"),
        ("a,b\n1,\"x\n2,y\n3,\"z\"\n", "1:a·b 2:!"),
        ("a\n\"x\"y\n", "1:a 2:!"),
        ("a\n\"x\" \"y\"\n", "1:a 2:!"),
        ("\"a\nb\",\"c\nd", "2:!"),
    ] {
        assert_reads(&Dialect::default(), text, expected);
    }
}

#[test]
fn reads_other_dialects() {
    let plain = Dialect::default;
    assert_reads(
        &Dialect { escape: Some(b'\\'), ..plain() },
        "\"a\\\"b\",c\\,d,C:\\temp\nx",
        "1:a\"b·c,d·C:\\temp 2:x",
    );
    assert_reads(&Dialect { quote: None, ..plain() }, "\"a,b\nc", "1:\"a·b 2:c");
    assert_reads(&Dialect { comment: Some("#".into()), ..plain() }, "#,\"x\na,#\n", "1: 2:a·#");
    assert_reads(&plain().with_delimiter("||"), "a|b||\"c\"|||d", "1:a|b·c·|d");
    assert_reads(&plain().with_delimiter("§"), "a©§\"b\"§", "1:a©·b·");
    assert_reads(&plain().with_delimiter("\t"), "a\t\t\"b\"\t", "1:a··b·");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn agrees_with_the_csv_crate(
        rows in prop::collection::vec(prop::collection::vec("([a\",é\r\n]([ab \",\n]{0,70}[a\",\r])?)?", 1..6), 0..8),
        always_quote: bool,
        crlf: bool,
        chunk_bytes in 1..200_usize,
    ) {
        let mut writer = csv::WriterBuilder::new()
            .flexible(true)
            .quote_style(if always_quote { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary })
            .terminator(if crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') })
            .from_writer(Vec::new());
        rows.iter().try_for_each(|row| writer.write_record(row))?;
        let text = String::from_utf8(writer.into_inner().unwrap())?;
        let mut reader = csv::ReaderBuilder::new().flexible(true).has_headers(false).from_reader(text.as_bytes());
        let theirs: Vec<Vec<String>> = reader.deserialize().collect::<Result<_, _>>()?;
        let (ours, failure) = read(&text, &Dialect::default(), chunk_bytes);
        prop_assert_eq!(failure, None);
        prop_assert_eq!(ours.into_iter().map(|(_, values)| values).collect::<Vec<_>>(), theirs);
    }

    #[test]
    fn any_text_reads_the_same_at_any_chunk_size(
        text in "(a|b|,|\"|\"\"|,\"a\"| |\n|\r|\r\n|#|\\\\|é){0,60}",
        escape in prop::option::weighted(0.2, Just(b'\\')),
        comment in prop::option::of(Just("#".to_owned())),
        padded: bool,
        chunk_bytes in 1..40_usize,
    ) {
        let dialect = Dialect { escape, comment, padded, ..Dialect::default() };
        prop_assert_eq!(read(&text, &dialect, chunk_bytes), read(&text, &dialect, 1 << 12));
    }
}
