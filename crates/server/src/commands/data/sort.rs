//! `SORT` and `SORT_RO`.

use bytes::Bytes;

use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{Options, SYNTAX_ERROR};
use crate::commands::context::Context;
use crate::data::{End, Kind, List, SortedSet};
use crate::resp::number::parse_double;
use crate::store::{Direction, Span};

#[derive(Default)]
struct Query<'a> {
    by: Option<&'a Bytes>,
    get: Vec<&'a Bytes>,
    is_descending: bool,
    is_alphabetic: bool,
    offset: usize,
    limit: Option<usize>,
    target: Option<&'a Bytes>,
}

/// What an element is sorted by. Elements with equal weights are sorted by themselves.
#[derive(PartialEq, PartialOrd)]
enum Weight {
    Number(f64),
    Text(Option<Bytes>),
}

pub(crate) fn sort(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let query = Query::parse(&arguments[1..])?;
    let values = query.run(context, &arguments[0])?;
    let Some(target) = query.target else { return reply(context, &values) };

    context.replies.integer(values.len());
    let Some(list) = context.replace_with_empty(target, Kind::List, values.len())? else {
        return Ok(());
    };
    let mut list = List(list);
    for value in values {
        list.push(context.data, End::Right, value.unwrap_or_default())?;
    }
    list.0.save(context.data, "sortstore")
}

pub(crate) fn sort_ro(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let query = Query::parse(&arguments[1..])?;
    if query.target.is_some() {
        return Err(SYNTAX_ERROR);
    }
    let values = query.run(context, &arguments[0])?;
    reply(context, &values)
}

fn reply(context: &mut Context, values: &[Option<Bytes>]) -> Outcome {
    context.replies.array(values.len());
    values.iter().try_for_each(|value| context.replies.bulk_or_null(value.as_deref()))
}

impl<'a> Query<'a> {
    fn parse(arguments: &'a [Bytes]) -> Outcome<Self> {
        let mut query = Self::default();
        let mut options = Options(arguments);
        while let Some(keyword) = options.keyword() {
            match &keyword[..] {
                b"ASC" => query.is_descending = false,
                b"DESC" => query.is_descending = true,
                b"ALPHA" => query.is_alphabetic = true,
                b"LIMIT" if options.0.len() >= 2 => {
                    query.offset = options.integer()?.max(0) as usize;
                    query.limit = options.integer()?.try_into().ok();
                }
                b"BY" => query.by = Some(options.value()?),
                b"GET" => query.get.push(options.value()?),
                b"STORE" => query.target = Some(options.value()?),
                _ => return Err(SYNTAX_ERROR),
            }
        }
        Ok(query)
    }

    fn run(&self, context: &mut Context, name: &Bytes) -> Outcome<Vec<Option<Bytes>>> {
        let kind = context.data.kind(&context.key(name))?;
        let mut elements = read_elements(context, name, kind)?;

        let is_unsorted = self.by.is_some_and(|pattern| !pattern.contains(&b'*'));
        if !is_unsorted {
            elements = self.sorted(context, elements)?;
        } else if kind == Some(Kind::Set) {
            // A set has no order of its own.
            elements.sort();
        }
        if self.is_descending {
            elements.reverse();
        }

        let mut values = Vec::new();
        for element in elements.into_iter().skip(self.offset).take(self.limit.unwrap_or(usize::MAX))
        {
            for pattern in &self.get {
                let value = look_up(context, pattern, &element)?;
                context.replies.charge(value.as_ref().map_or(0, Bytes::len))?;
                values.push(value);
            }
            if self.get.is_empty() {
                values.push(Some(element));
            }
        }
        Ok(values)
    }

    fn sorted(&self, context: &mut Context, elements: Vec<Bytes>) -> Outcome<Vec<Bytes>> {
        let mut weighted = Vec::new();
        for element in elements {
            let text = match self.by {
                Some(pattern) => look_up(context, pattern, &element)?,
                None => Some(element.clone()),
            };
            context.replies.charge(text.as_ref().map_or(0, Bytes::len))?;
            let weight = match text {
                _ if self.is_alphabetic => Weight::Text(text),
                Some(text) => Weight::Number(parse_double(text.trim_ascii_start()).ok_or(
                    Abort::mistake("ERR One or more scores can't be converted into double"),
                )?),
                None => Weight::Number(0.0),
            };
            weighted.push((weight, element));
        }
        weighted.sort_by(|a, b| a.partial_cmp(b).expect("no weight is NaN"));
        Ok(weighted.into_iter().map(|(_, element)| element).collect())
    }
}

fn read_elements(context: &mut Context, name: &Bytes, kind: Option<Kind>) -> Outcome<Vec<Bytes>> {
    let found: Box<dyn Iterator<Item = Outcome<Bytes>>> = match kind {
        Some(Kind::Set) => {
            let set = context.open(name, Kind::Set)?;
            let members = set.members(context.data, |bytes| context.replies.charge(bytes))?;
            Box::new(members.map(|member| Ok(member?.name)))
        }
        Some(Kind::SortedSet) => {
            let set = SortedSet::open(context.data, context.key(name))?;
            Box::new(
                set.entries(context.data, &Span::ALL, Direction::Forward)
                    .map(|member| Ok(member?.name)),
            )
        }
        _ => {
            let list = List::open(context.data, context.key(name))?;
            Box::new(list.elements(context.data, 0..list.len(), Direction::Forward))
        }
    };

    let mut elements = Vec::new();
    for element in found {
        let element = element?;
        context.replies.charge(element.len())?;
        elements.push(element);
    }
    Ok(elements)
}

/// `#` is the element. In any other pattern the element replaces the first `*`, which names a string, or with
/// `->` after it a hash and its field.
fn look_up(context: &Context, pattern: &Bytes, element: &Bytes) -> Outcome<Option<Bytes>> {
    if pattern == "#" {
        return Ok(Some(element.clone()));
    }
    context.data.view.step_over(pattern.len())?;
    let Some(star) = pattern.iter().position(|byte| *byte == b'*') else { return Ok(None) };
    let rest = pattern.slice(star + 1..);
    let arrow =
        rest.windows(2).position(|pair| pair == b"->").filter(|arrow| arrow + 2 < rest.len());
    let name =
        Bytes::from([&pattern[..star], element, &rest[..arrow.unwrap_or(rest.len())]].concat());

    let key = context.key(&name);
    match arrow {
        None => context.data.bytes_if_string(&key),
        Some(arrow) if context.data.kind(&key)? == Some(Kind::Hash) => {
            context.open(&name, Kind::Hash)?.member_value(context.data, &rest.slice(arrow + 2..))
        }
        Some(_) => Ok(None),
    }
}
