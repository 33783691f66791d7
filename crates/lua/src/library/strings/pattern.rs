//! Matches Lua's patterns by backtracking, and charges each step to the budget.

use std::ops::Range;

use super::class::{class_contains, split_class};
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::resp::until_nul;

const MAX_CAPTURES: usize = 32;

/// Bounds the recursion, which goes one level deeper for each repetition and parenthesis in the pattern.
const MAX_DEPTH: usize = 1000;

#[derive(Clone)]
pub enum Capture {
    /// Its closing parenthesis has not been reached.
    Open(usize),
    Text(Range<usize>),
    /// `()`.
    Position(usize),
}

pub struct Matcher<'m> {
    pub subject: &'m [u8],
    /// Those of the last match.
    pub captures: Vec<Capture>,
    pattern: &'m [u8],
    budget: &'m Budget,
    depth: usize,
}

impl<'m> Matcher<'m> {
    /// `^` has no special meaning at the start of `pattern`. As in Lua 5.1, a NUL ends it.
    pub fn new(subject: &'m [u8], pattern: &'m [u8], budget: &'m Budget) -> Self {
        Self { subject, captures: Vec::new(), pattern: until_nul(pattern), budget, depth: 0 }
    }

    /// Finds the first match that begins at one of `starts`.
    pub fn find(&mut self, starts: impl Iterator<Item = usize>) -> Result<Option<Range<usize>>> {
        for start in starts {
            self.captures.clear();
            if let Some(end) = self.descend(start, self.pattern)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    /// Gives the end of a match of `pattern` at `offset`.
    fn descend(&mut self, offset: usize, pattern: &[u8]) -> Result<Option<usize>> {
        if self.depth == MAX_DEPTH {
            return Err(Error::message("pattern too complex"));
        }
        self.depth += 1;
        let end = self.match_items(offset, pattern);
        self.depth -= 1;
        end
    }

    fn match_items(&mut self, mut offset: usize, mut pattern: &[u8]) -> Result<Option<usize>> {
        loop {
            self.budget.spend(1)?;
            let (end, rest) = match pattern {
                [] => return Ok(Some(offset)),
                [b'$'] => return Ok((offset == self.subject.len()).then_some(offset)),
                [b'(', b')', rest @ ..] => {
                    return self.open_capture(Capture::Position(offset), offset, rest);
                }
                [b'(', rest @ ..] => return self.open_capture(Capture::Open(offset), offset, rest),
                [b')', rest @ ..] => return self.close_capture(offset, rest),
                [b'%', b'b', open, close, rest @ ..] => {
                    (self.match_balanced(offset, *open, *close)?, rest)
                }
                [b'%', b'b', ..] => return Err(Error::message("unbalanced pattern")),
                [b'%', b'f', rest @ ..] => {
                    if !rest.starts_with(b"[") {
                        return Err(Error::message("missing '[' after '%f' in pattern"));
                    }
                    let (set, rest) = split_class(rest)?;
                    (self.match_frontier(offset, set)?, rest)
                }
                [b'%', digit @ b'0'..=b'9', rest @ ..] => {
                    (self.match_earlier_capture(offset, *digit)?, rest)
                }
                _ => match split_class(pattern)? {
                    (class, [b'?', rest @ ..]) => {
                        if self.accepts(class, offset)?
                            && let Some(end) = self.descend(offset + 1, rest)?
                        {
                            return Ok(Some(end));
                        }
                        (Some(offset), rest)
                    }
                    (class, [b'*', rest @ ..]) => {
                        return self.repeat_greedily(class, offset, 0, rest);
                    }
                    (class, [b'+', rest @ ..]) => {
                        return self.repeat_greedily(class, offset, 1, rest);
                    }
                    (class, [b'-', rest @ ..]) => return self.repeat_lazily(class, offset, rest),
                    (class, rest) => (self.accepts(class, offset)?.then_some(offset + 1), rest),
                },
            };
            let Some(end) = end else { return Ok(None) };
            offset = end;
            pattern = rest;
        }
    }

    fn accepts(&self, class: &[u8], offset: usize) -> Result<bool> {
        self.budget.spend(class.len())?;
        Ok(self.subject.get(offset).is_some_and(|&byte| class_contains(class, byte)))
    }

    fn repeat_greedily(
        &mut self,
        class: &[u8],
        start: usize,
        min_count: usize,
        rest: &[u8],
    ) -> Result<Option<usize>> {
        let mut furthest = start;
        while self.accepts(class, furthest)? {
            furthest += 1;
        }
        for offset in (start + min_count..=furthest).rev() {
            if let Some(end) = self.descend(offset, rest)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn repeat_lazily(
        &mut self,
        class: &[u8],
        mut offset: usize,
        rest: &[u8],
    ) -> Result<Option<usize>> {
        loop {
            let end = self.descend(offset, rest)?;
            if end.is_some() || !self.accepts(class, offset)? {
                return Ok(end);
            }
            offset += 1;
        }
    }

    fn open_capture(
        &mut self,
        capture: Capture,
        offset: usize,
        rest: &[u8],
    ) -> Result<Option<usize>> {
        if self.captures.len() == MAX_CAPTURES {
            return Err(Error::message("too many captures"));
        }
        self.captures.push(capture);
        let end = self.descend(offset, rest)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    fn close_capture(&mut self, offset: usize, rest: &[u8]) -> Result<Option<usize>> {
        for index in (0..self.captures.len()).rev() {
            let Capture::Open(start) = self.captures[index] else { continue };
            self.captures[index] = Capture::Text(start..offset);
            let end = self.descend(offset, rest)?;
            if end.is_none() {
                self.captures[index] = Capture::Open(start);
            }
            return Ok(end);
        }
        Err(Error::message("invalid pattern capture"))
    }

    fn match_balanced(&self, start: usize, open: u8, close: u8) -> Result<Option<usize>> {
        if self.subject.get(start) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1;
        for (offset, &byte) in self.subject.iter().enumerate().skip(start + 1) {
            self.budget.spend(1)?;
            if byte == close {
                unclosed -= 1;
            } else if byte == open {
                unclosed += 1;
            }
            if unclosed == 0 {
                return Ok(Some(offset + 1));
            }
        }
        Ok(None)
    }

    /// Both ends of the subject count as NUL.
    fn match_frontier(&self, offset: usize, set: &[u8]) -> Result<Option<usize>> {
        self.budget.spend(set.len())?;
        let before = self.subject[..offset].last().copied().unwrap_or(0);
        let after = self.subject.get(offset).copied().unwrap_or(0);
        Ok((!class_contains(set, before) && class_contains(set, after)).then_some(offset))
    }

    fn match_earlier_capture(&self, offset: usize, digit: u8) -> Result<Option<usize>> {
        match digit.checked_sub(b'1').and_then(|index| self.captures.get(usize::from(index))) {
            Some(Capture::Text(range)) => {
                self.budget.spend(range.len())?;
                Ok(self.subject[offset..]
                    .starts_with(&self.subject[range.clone()])
                    .then_some(offset + range.len()))
            }
            Some(Capture::Position(_)) => Ok(None),
            Some(Capture::Open(_)) | None => Err(Error::message("invalid capture index")),
        }
    }
}
