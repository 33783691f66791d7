//! `cjson.decode`.

use super::lexer::{Lexer, Token};
use crate::error::{Error, Result};
use crate::vm::{Stack, Value};

pub fn decode(stack: &mut Stack) -> Result<usize> {
    if stack.argument_count() != 1 {
        return Err(Error::argument(1, "expected 1 argument"));
    }
    let text = stack.bytes_argument(1)?;
    if matches!(text, [0, _, ..] | [_, 0, ..]) {
        return Err(Error::message("JSON parser does not support UTF-16 or UTF-32"));
    }
    let settings = stack.run_state().json;
    let lexer = Lexer::new(text, settings.decodes_invalid_numbers);
    let mut decoder = Decoder { lexer, max_depth: settings.decode_max_depth };
    let first = decoder.lexer.next_token();
    let value = decoder.value(stack, &first, 0)?;
    match decoder.lexer.next_token() {
        Token::End => stack.results(&[value]),
        other => Err(decoder.unexpected(&other, "the end")),
    }
}

struct Decoder<'t> {
    lexer: Lexer<'t>,
    max_depth: usize,
}

impl Decoder<'_> {
    fn value<'a>(
        &mut self,
        stack: &mut Stack<'a>,
        first: &Token,
        depth: usize,
    ) -> Result<Value<'a>> {
        match first {
            Token::String(text) => stack.string(text),
            Token::Number(number) => Ok(Value::Number(*number)),
            Token::Boolean(boolean) => Ok(Value::Boolean(*boolean)),
            Token::Null => Ok(Value::Null),
            Token::ObjectStart | Token::ArrayStart if depth >= self.max_depth => {
                Err(Error::message(format!(
                    "Found too many nested data structures ({}) at character {}",
                    depth + 1,
                    self.lexer.offset
                )))
            }
            Token::ObjectStart => self.object(stack, depth + 1),
            Token::ArrayStart => self.array(stack, depth + 1),
            other => Err(self.unexpected(other, "value")),
        }
    }

    fn array<'a>(&mut self, stack: &mut Stack<'a>, depth: usize) -> Result<Value<'a>> {
        let table = stack.new_table()?;
        let mut token = self.lexer.next_token();
        if matches!(token, Token::ArrayEnd) {
            return Ok(Value::Table(table));
        }
        for index in 1.. {
            stack.scope(|stack| {
                let item = self.value(stack, &token, depth)?;
                stack.set_item(table, index, item)
            })?;
            match self.lexer.next_token() {
                Token::Comma => token = self.lexer.next_token(),
                Token::ArrayEnd => break,
                other => return Err(self.unexpected(&other, "comma or array end")),
            }
        }
        Ok(Value::Table(table))
    }

    fn object<'a>(&mut self, stack: &mut Stack<'a>, depth: usize) -> Result<Value<'a>> {
        let table = stack.new_table()?;
        let mut token = self.lexer.next_token();
        if matches!(token, Token::ObjectEnd) {
            return Ok(Value::Table(table));
        }
        loop {
            let Token::String(key) = &token else {
                return Err(self.unexpected(&token, "object key string"));
            };
            let separator = self.lexer.next_token();
            if !matches!(separator, Token::Colon) {
                return Err(self.unexpected(&separator, "colon"));
            }
            let first = self.lexer.next_token();
            stack.scope(|stack| {
                let value = self.value(stack, &first, depth)?;
                stack.set_field(table, key, value)
            })?;
            match self.lexer.next_token() {
                Token::Comma => token = self.lexer.next_token(),
                Token::ObjectEnd => return Ok(Value::Table(table)),
                other => return Err(self.unexpected(&other, "comma or object end")),
            }
        }
    }

    fn unexpected(&self, found: &Token, expected: &str) -> Error {
        let position = self.lexer.token_offset + 1;
        Error::message(format!(
            "Expected {expected} but found {} at character {position}",
            found.name()
        ))
    }
}
