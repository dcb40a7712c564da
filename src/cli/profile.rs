//! `intaked profile`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::terminal::{Exit, print, terminal_safe_json};
use intaked_engine::Encoding;
use intaked_engine::Framing;
use intaked_engine::Profile;
use intaked_engine::draft::{self, Draft, Import, Language};
use intaked_engine::report::escape::{printable, shown_path};

#[derive(clap::Subcommand)]
pub enum ProfileCommand {
    /// Print a draft profile from samples of a delimited file or a workbook
    ///
    /// What it cannot tell is named on standard error. Exit 1: the draft refuses a sample.
    Infer {
        /// The more, the better
        #[arg(required = true, value_name = "SAMPLE")]
        samples: Vec<PathBuf>,
        /// The samples' encoding; by default their byte-order mark's, else UTF-8
        #[arg(long)]
        encoding: Option<Encoding>,
        /// The sheet of a workbook; by default, the visible one with the most columns
        #[arg(long, value_name = "NAME")]
        sheet: Option<String>,
    },
    /// Print a draft profile from a COBOL copybook, DDS, RPG, SQL or a Table Schema
    ///
    /// Each clause that cannot be carried over is named on standard error.
    Import {
        /// The layout
        file: PathBuf,
        /// Its language; by default, the one that its ending names
        #[arg(long, ignore_case = true, value_name = "LANGUAGE")]
        from: Option<LanguageArg>,
        /// The encoding of the data, such as IBM037
        #[arg(long)]
        encoding: Option<Encoding>,
        /// How the data's records are set apart: lines, fixed, rdw, rdw-exclusive or bdw
        #[arg(long)]
        framing: Option<Framing>,
        /// Which table, resource, data structure or 01 level, if there are several
        #[arg(long, value_name = "NAME")]
        table: Option<String>,
        /// Make record types of a copybook's REDEFINES: the field whose value chooses
        #[arg(long, value_name = "FIELD")]
        chosen_by: Option<String>,
        /// The group that a value of that field chooses; by default, the field's 88 levels say
        #[arg(long, value_name = "VALUE=GROUP", requires = "chosen_by", value_parser = parse_choice)]
        when: Vec<(String, String)>,
    },
    /// Print the JSON Schema of profiles, for editors
    Schema,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LanguageArg {
    /// A COBOL copybook: .cpy, .cob, .cbl
    Copybook,
    /// The DDS of an IBM i physical file: .pf, .dds
    Dds,
    /// A free-form RPG data structure: .rpgle, .rpgleinc
    Rpg,
    /// CREATE TABLE: .sql, .ddl
    Sql,
    /// A Frictionless Table Schema or data package: .json
    TableSchema,
}

impl From<LanguageArg> for Language {
    fn from(argument: LanguageArg) -> Self {
        match argument {
            LanguageArg::Copybook => Self::Copybook,
            LanguageArg::Dds => Self::Dds,
            LanguageArg::Rpg => Self::Rpg,
            LanguageArg::Sql => Self::Sql,
            LanguageArg::TableSchema => Self::TableSchema,
        }
    }
}

fn parse_choice(text: &str) -> Result<(String, String), &'static str> {
    text.rsplit_once('=').map(|(value, group)| (value.into(), group.into())).ok_or("write it as VALUE=GROUP")
}

impl ProfileCommand {
    pub(super) fn run(self) -> Result<Exit> {
        match self {
            Self::Infer { samples, encoding, sheet } => {
                let (draft, accepts_samples) =
                    draft::infer(&samples, encoding, sheet.as_deref()).map_err(|why| anyhow!(why))?;
                print_draft(&draft).map(|()| if accepts_samples { Exit::Good } else { Exit::Refused })
            }
            Self::Import { file, from, encoding, framing, table, chosen_by, when } => {
                let import =
                    Import { language: from.map(Into::into), encoding, framing, table, chosen_by, choices: when };
                print_draft(&import.run(&file).map_err(|why| anyhow!("{}: {why}", shown_path(&file)))?)
                    .map(|()| Exit::Good)
            }
            Self::Schema => print(format_args!("{:#}\n", Profile::json_schema())).map(|()| Exit::Good),
        }
    }
}

fn print_draft(draft: &Draft) -> Result<()> {
    print(terminal_safe_json(&draft.to_string()))?;
    Ok(draft.notes.iter().try_for_each(|note| writeln!(io::stderr(), "note: {}", printable(note)))?)
}
