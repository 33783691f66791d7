//! The commands on keys of any type, and on whole databases.

use bytes::Bytes;

use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{NO_SUCH_KEY, Options, SYNTAX_ERROR, database_number};
use crate::commands::context::{Context, check_database};
use crate::data::{DATABASE_COUNT, EventClass, Key, Kind, Object};
use crate::store::{Direction, Span};

const SAME_OBJECT: Abort = Abort::mistake("ERR source and destination objects are the same");

pub(crate) fn del(context: &mut Context, names: &[Bytes]) -> Outcome {
    let mut count = 0;
    for name in names {
        count += usize::from(context.delete(&context.key(name))?);
    }
    context.replies.integer(count);
    Ok(())
}

pub(crate) fn exists(context: &mut Context, names: &[Bytes]) -> Outcome {
    let mut count = 0;
    for name in names {
        count += usize::from(context.data.exists(&context.key(name))?);
    }
    context.replies.integer(count);
    Ok(())
}

pub(crate) fn type_of(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let kind = context.data.kind(&context.key(&arguments[0]))?;
    context.replies.status(kind.map_or("none", Kind::name));
    Ok(())
}

/// It tells of the disk, and not of memory. The estimate needs no samples.
pub(crate) fn memory_usage(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let mut options = Options(&arguments[1..]);
    while options.take("SAMPLES") {
        options.integer()?;
    }
    options.finish()?;

    let content_bytes = match context.data.object(&context.key(&arguments[0]))? {
        Some(Object::String(value)) => value.bytes.len() as u64,
        Some(Object::Collection(collection)) => collection.stored_bytes(context.data)?,
        None => return context.replies.bulk_or_null(None),
    };
    context.replies.integer(arguments[0].len() as u64 + content_bytes);
    Ok(())
}

pub(crate) fn rename(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let source = context.key(&arguments[0]);
    let target = context.key(&arguments[1]);
    let object = context.data.object(&source)?.ok_or(NO_SUCH_KEY)?;
    if source != target {
        relocate(context, object, &source, &target, ["rename_from", "rename_to"])?;
    }
    context.replies.ok();
    Ok(())
}

pub(crate) fn renamenx(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let source = context.key(&arguments[0]);
    let target = context.key(&arguments[1]);
    let object = context.data.object(&source)?.ok_or(NO_SUCH_KEY)?;
    let is_free = !context.data.exists(&target)?;
    if is_free {
        relocate(context, object, &source, &target, ["rename_from", "rename_to"])?;
    }
    context.replies.flag(is_free);
    Ok(())
}

pub(crate) fn move_key(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let source = context.key(&arguments[0]);
    let target = Key { database: permitted_database(context, &arguments[1])?, ..source.clone() };
    if source == target {
        return Err(SAME_OBJECT);
    }

    let object = if context.data.exists(&target)? { None } else { context.data.object(&source)? };
    context.replies.flag(object.is_some());
    match object {
        Some(object) => relocate(context, object, &source, &target, ["move_from", "move_to"]),
        None => Ok(()),
    }
}

pub(crate) fn copy(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let source = context.key(&arguments[0]);
    let mut target = context.key(&arguments[1]);
    let mut may_replace = false;
    let mut options = Options(&arguments[2..]);
    while let Some(keyword) = options.keyword() {
        match &keyword[..] {
            b"REPLACE" => may_replace = true,
            b"DB" => target.database = permitted_database(context, options.value()?)?,
            _ => return Err(SYNTAX_ERROR),
        }
    }
    if source == target {
        return Err(SAME_OBJECT);
    }

    let is_free = may_replace || !context.data.exists(&target)?;
    let object = if is_free { context.data.object(&source)? } else { None };
    if let Some(object) = &object {
        context.data.copy(object, &target)?;
        context.data.notify(&target, EventClass::Generic, "copy_to");
    }
    context.replies.flag(object.is_some());
    Ok(())
}

pub(crate) fn randomkey(context: &mut Context, _: &[Bytes]) -> Outcome {
    let name = context.data.random_key(context.database)?;
    context.replies.bulk_or_null(name.as_deref())
}

pub(crate) fn select(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    context.database = permitted_database(context, &arguments[0])?;
    context.replies.ok();
    Ok(())
}

pub(crate) fn dbsize(context: &mut Context, _: &[Bytes]) -> Outcome {
    let mut names = context.data.scan_keys(context.database, &Span::ALL, Direction::Forward);
    let count = names.try_fold(0usize, |count, name| name.map(|_| count + 1))?;
    context.replies.integer(count);
    Ok(())
}

pub(crate) fn flushdb(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    flush(context, arguments, context.database..context.database + 1)
}

pub(crate) fn flushall(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    flush(context, arguments, 0..DATABASE_COUNT)
}

/// It takes constant time, so `ASYNC` changes nothing.
fn flush(context: &mut Context, arguments: &[Bytes], databases: std::ops::Range<u8>) -> Outcome {
    let mut options = Options(arguments);
    if !options.take("ASYNC") {
        options.take("SYNC");
    }
    options.finish()?;

    for database in databases {
        context.data.flush(database)?;
    }
    context.replies.ok();
    Ok(())
}

fn permitted_database(context: &Context, text: &[u8]) -> Outcome<u8> {
    let database = database_number(text)?;
    check_database(context.user, database)?;
    Ok(database)
}

fn relocate(
    context: &mut Context,
    object: Object,
    source: &Key,
    target: &Key,
    events: [&'static str; 2],
) -> Outcome {
    context.data.rename(object, source, target)?;
    for (key, event) in [source, target].into_iter().zip(events) {
        context.data.notify(key, EventClass::Generic, event);
    }
    Ok(())
}
