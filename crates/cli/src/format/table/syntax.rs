//! Checks a table's bytes on their way to the `csv` crate.
//!
//! That crate accepts any input. So a quote that is never closed would silently merge rows, and a
//! row could take any amount of memory. Its line numbers also ignore a lone CR, and it takes a
//! quote that follows a space for text.

use std::io::{self, BufRead, Read};

use crate::format::lines::LineCounter;
use crate::format::reader::MAX_RECORD_BYTES;
use crate::format::text::{Text, invalid};

/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;
const QUOTE_ADVICE: &str = "close the cell and double the quotes inside it, or pass \
                            --literal-quotes if the file does not quote its cells";

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// False if a quote is a character like any other.
    pub has_quoting: bool,
    /// Whether to drop spaces and tabs before a cell, and after its closing quote.
    pub drops_padding: bool,
}

/// No read goes past the end of a row, so [`Self::line`] is that of the row that is being parsed.
pub struct CheckedText<'a> {
    text: Text<'a>,
    checker: Checker,
}

struct Checker {
    dialect: Dialect,
    state: State,
    lines: LineCounter,
    /// Where the current row begins, or where the fault is once there has been one.
    line: u64,
    row_bytes: usize,
    column: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    BetweenRows,
    CellStart,
    /// The cell has only padding so far.
    BeforeText,
    Unquoted,
    Quoted,
    /// After a quote in a quoted cell, which either ends it or is the first of two.
    AfterQuote,
    /// In the padding after a quoted cell.
    AfterText,
}

impl<'a> CheckedText<'a> {
    pub fn new(text: Text<'a>, dialect: Dialect) -> Self {
        let lines = LineCounter::default();
        let state = State::BetweenRows;
        Self { text, checker: Checker { dialect, state, lines, line: 1, row_bytes: 0, column: 0 } }
    }

    /// The line of the last row, or of the error that a read has returned.
    pub fn line(&self) -> u64 {
        self.checker.line
    }
}

impl Read for CheckedText<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let checker = &mut self.checker;
        let mut written = 0;
        // All that is available may be dropped, and to return 0 would end the text.
        while written == 0 && !buffer.is_empty() {
            let available =
                self.text.fill_buf().inspect_err(|_| checker.line = checker.lines.line_ahead())?;
            if available.is_empty() && checker.state == State::Quoted {
                return Err(checker.quote_fault("is never closed"));
            }
            if available.is_empty() {
                break;
            }

            let mut consumed = 0;
            for byte in available.iter().take(buffer.len()) {
                checker.pass(*byte)?;
                consumed += 1;
                if !checker.drops_last_byte() {
                    buffer[written] = *byte;
                    written += 1;
                }
                if checker.state == State::BetweenRows {
                    break;
                }
            }
            self.text.consume(consumed);
        }
        Ok(written)
    }
}

impl Checker {
    fn pass(&mut self, byte: u8) -> io::Result<()> {
        self.lines.pass(byte);
        let is_line_break = matches!(byte, b'\n' | b'\r');
        if self.state == State::BetweenRows {
            if is_line_break {
                return Ok(());
            }
            self.begin_row();
        }
        if byte == 0 {
            return Err(invalid(
                "it holds a zero byte, so it is not text; save it as CSV in UTF-8",
            ));
        }

        let is_padding = matches!(byte, b' ' | b'\t');
        let opens_quote = byte == b'"' && self.dialect.has_quoting;
        self.row_bytes += 1;
        self.state = match self.state {
            State::Quoted if byte == b'"' => State::AfterQuote,
            State::Quoted => State::Quoted,
            State::AfterQuote if byte == b'"' => State::Quoted,
            _ if is_line_break => State::BetweenRows,
            _ if byte == self.dialect.delimiter => {
                self.column += 1;
                State::CellStart
            }
            State::AfterQuote | State::AfterText if is_padding && self.dialect.drops_padding => {
                State::AfterText
            }
            State::AfterQuote | State::AfterText => {
                let problem =
                    format!("has text after its closing quote on line {}", self.lines.line());
                return Err(self.quote_fault(&problem));
            }
            State::CellStart | State::BeforeText if is_padding => State::BeforeText,
            State::BeforeText if opens_quote && !self.dialect.drops_padding => {
                return Err(invalid(format!(
                    "column {} has a space before its opening quote; pass --trim to remove it, or \
                     --literal-quotes if the quotes are text",
                    self.column
                )));
            }
            State::CellStart | State::BeforeText if opens_quote => State::Quoted,
            _ => State::Unquoted,
        };
        self.check_limits()
    }

    fn drops_last_byte(&self) -> bool {
        self.dialect.drops_padding && matches!(self.state, State::BeforeText | State::AfterText)
    }

    fn begin_row(&mut self) {
        self.state = State::CellStart;
        self.line = self.lines.line();
        self.row_bytes = 0;
        self.column = 1;
    }

    fn check_limits(&self) -> io::Result<()> {
        if self.column > MAX_COLUMNS {
            return Err(invalid(format!("it has over {MAX_COLUMNS} columns; remove some")));
        }
        if self.row_bytes > MAX_RECORD_BYTES {
            return Err(invalid(format!(
                "the row is over {} MiB long; look for a quote that is never closed",
                MAX_RECORD_BYTES >> 20
            )));
        }
        Ok(())
    }

    fn quote_fault(&self, problem: &str) -> io::Error {
        invalid(format!("the quoted cell in column {} {problem}; {QUOTE_ADVICE}", self.column))
    }
}
