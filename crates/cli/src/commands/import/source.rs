//! The options that describe the input of `import`, and the choice of its reader.

use std::io::{self, Read};
use std::path::Path;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};

use crate::format::json_records::JsonReader;
use crate::format::reader::{Fault, Fields, Place, RecordReader};
use crate::format::table::{TableOptions, TableReader};
use crate::format::text::{self, Text};

#[derive(Args, Default, PartialEq)]
pub struct SourceOptions {
    /// The file's format, if its name does not say
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The column or JSON field that holds each record's key
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    key_field: Option<String>,
    /// The column or JSON field that holds the value [default: the whole record, as JSON]
    #[arg(long, value_name = "NAME", requires = "key_field")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    value_field: Option<String>,
    /// The character between a table's cells, or `tab` [default: the one that the header uses]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// Remove the white space around a table's cells
    #[arg(long)]
    trim: bool,
    /// Take the quotes in a table as text, for a file that does not quote its cells
    #[arg(long)]
    literal_quotes: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Json,
    #[value(alias = "ndjson")]
    Jsonl,
    Csv,
    Tsv,
}

pub enum Source<'a> {
    /// The JSON Lines that `export` writes.
    ExportedLines(Text<'a>),
    Records(Box<dyn RecordReader + 'a>),
}

impl SourceOptions {
    pub fn open<'a>(&self, path: &Path, input: impl Read + 'a) -> Result<Source<'a>, Fault> {
        let at_start = |cause| Fault { place: Place::line(1), cause };
        let mut text = text::decode(input).map_err(at_start)?;
        let first_byte = text::first_byte(&mut text).map_err(at_start)?;
        if is_saved_by_redis(&mut text, first_byte).map_err(at_start)? {
            return Err(Place::line(1).fault(
                "it is an RDB or AOF file of Redis; start a Redis on it, and import from that \
                 server's URL, such as redis://127.0.0.1:6379",
            ));
        }

        let usual_delimiter = match self.format.unwrap_or_else(|| self.format_of(path, first_byte))
        {
            // Files of either kind go by either name, and the first byte tells them apart.
            Format::Json | Format::Jsonl => return self.open_json(text, first_byte),
            Format::Csv => b',',
            Format::Tsv => b'\t',
        };
        let options = TableOptions {
            fields: self.fields(),
            delimiter: self.delimiter,
            usual_delimiter,
            has_quoting: !self.literal_quotes,
            trims_cells: self.trim,
        };
        Ok(Source::Records(Box::new(TableReader::new(text, &options)?)))
    }

    fn open_json<'a>(
        &self,
        mut text: Text<'a>,
        first_byte: Option<u8>,
    ) -> Result<Source<'a>, Fault> {
        if self.delimiter.is_some() || self.trim || self.literal_quotes {
            return Err(Place::line(1).fault(
                "it is read as JSON, but --delimiter, --trim and --literal-quotes are for tables; \
                 leave them out, or pass --format csv or tsv",
            ));
        }
        if self.key_field.is_none()
            && first_byte != Some(b'[')
            && !self.may_span_lines(&mut text, first_byte)?
        {
            return Ok(Source::ExportedLines(text));
        }
        Ok(Source::Records(Box::new(JsonReader::new(text, self.fields()))))
    }

    /// Whether objects may take several lines. `jq` and its like begin those with a lone brace.
    fn may_span_lines(&self, text: &mut Text, first_byte: Option<u8>) -> Result<bool, Fault> {
        if matches!(self.format, Some(Format::Json)) {
            return Ok(true);
        }
        if first_byte != Some(b'{') {
            return Ok(false);
        }
        let start = text::peek(text, |start| after_brace(start).is_some())
            .map_err(|cause| Fault { place: Place::line(1), cause })?;
        Ok(matches!(after_brace(&start), Some(b'\n' | b'\r')))
    }

    fn format_of(&self, path: &Path, first_byte: Option<u8>) -> Format {
        // An export is read under any name.
        if self.key_field.is_none() && first_byte == Some(b'{') {
            return Format::Json;
        }
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => Format::Csv,
            Some("tsv" | "tab") => Format::Tsv,
            // Excel saves its "Unicode Text" and its tab-delimited text under this name.
            Some("txt") if !matches!(first_byte, Some(b'{' | b'[')) => Format::Tsv,
            _ => Format::Json,
        }
    }

    fn fields(&self) -> Option<Fields> {
        Some(Fields { key: self.key_field.clone()?, value: self.value_field.clone() })
    }
}

fn is_saved_by_redis(text: &mut Text, first_byte: Option<u8>) -> io::Result<bool> {
    const AOF_START: &[u8] = b"*2\r\n$6\r\nSELECT\r\n";
    /// An RDB file's name and version take this much. An opcode follows, which no UTF-8 has.
    const RDB_HEADER_BYTES: usize = 9;

    if !matches!(first_byte, Some(b'*' | b'R' | b'V')) {
        return Ok(false);
    }
    let start = text::peek(text, |start| start.len() >= AOF_START.len())?;
    let is_rdb = (start.starts_with(b"REDIS") || start.starts_with(b"VALKEY"))
        && matches!(start.get(RDB_HEADER_BYTES), Some(0xf5..));
    Ok(is_rdb || start.starts_with(AOF_START))
}

/// The first byte after the first opening brace that is no space or tab.
fn after_brace(text: &[u8]) -> Option<u8> {
    let rest = text.iter().skip_while(|byte| **byte != b'{').skip(1);
    rest.copied().find(|byte| !matches!(byte, b' ' | b'\t'))
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [delimiter] if !b"\"\r\n".contains(delimiter) => Ok(*delimiter),
        _ => Err("give `tab`, or one ASCII character that is no quote or line break"),
    }
}
