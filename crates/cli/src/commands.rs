//! From a command to the code that runs it.

use std::io::Write;
use std::path::Path;

use sealstone::{Builder, Enrolment, ErrorKind, RootKey};

use crate::access::{Mode, with_open};
use crate::arguments::{self, Access, Arguments, Command};
use crate::failure::{Code, Failure};
use crate::output::{print, report_heartbeat};
use crate::progress::through_tables;
use crate::{
    attest, compactor, copies, entries, host, keys, keyspaces, proofs, serve, stats, volume,
};

pub fn run(Arguments { access, command, .. }: Arguments) -> Result<(), Failure> {
    if access.keyspace.is_some() && !command.works_in_one_keyspace() {
        let message = "--keyspace does not apply to this command; leave it out";
        return Err(Failure::new(Code::BadInput, message));
    }
    let open = |builder, dir: &Path| access.places.open(builder, dir, &access.key()?);
    match command {
        Command::Keygen { file } => Ok(RootKey::generate()?.save(file)?),
        Command::Init { dir, recovery_key_file, proofs } => {
            init(&access, &dir, recovery_key_file.as_deref(), proofs)
        }
        Command::Put { dir, key, value } => {
            entries::put(&access, &dir, key.as_encoded_bytes(), value)
        }
        Command::Get { dir, key, raw } => entries::get(&access, &dir, key.as_encoded_bytes(), raw),
        Command::Delete { dir, key } => access.with_store(&dir, Mode::Write, |db| {
            Ok(access.existing_keyspace(db, Code::BadInput)?.delete(key.as_encoded_bytes())?)
        }),
        Command::Scan { dir, prefix } => {
            entries::scan(&access, &dir, prefix.unwrap_or_default().as_encoded_bytes())
        }
        Command::Import { dir, file } => entries::import(&access, &dir, &file),
        Command::Export { dir } => entries::export(&access, &dir),
        Command::Verify { dir } => {
            access.with_store(&dir, Mode::Read, |db| {
                Ok(through_tables("verifying", db, || db.verify())?)
            })?;
            access.report_verified("store")
        }
        Command::Heartbeat { dir } => {
            report_heartbeat(&access.with_store(&dir, Mode::Write, |db| Ok(db.heartbeat()?))?)
        }
        Command::Stats { dir } => stats::run(&access, &dir),
        Command::Compact { dir, offloading } => {
            let db = open(offloading.apply(&access, access.builder(Mode::Write)?)?, &dir)?;
            with_open(db, |db| Ok(through_tables("compacting", db, || db.compact())?))
        }
        Command::Backup { dir, dest } => copies::backup(&access, &dir, &dest),
        Command::Restore { backup, dir } => copies::restore(&access, &backup, &dir),
        Command::Salvage { dir, dest } => copies::salvage(&access, &dir, &dest),
        Command::Keyspace(command) => keyspaces::run(&access, command),
        Command::Key(command) => keys::run(&access, command),
        Command::Reencrypt { dir, file, older_than, rate } => {
            let builder = access.builder(Mode::Write)?.reencryption_rate(rate as usize);
            with_open(open(builder, &dir)?, |db| {
                through_tables("re-encrypting", db, || match (file, older_than) {
                    (Some(file), _) if db.reencrypt_file(&file)? => Ok(()),
                    (Some(_), _) => Err(Failure::new(
                        Code::NotFound,
                        "the store no longer uses that file or key",
                    )),
                    (None, Some(age)) => Ok(db.reencrypt_older_than(age)?),
                    (None, None) => Ok(db.reencrypt()?),
                })
            })
        }
        Command::Enrol { dir, accept_rollback } => {
            let enrolment = if accept_rollback { Enrolment::Replace } else { Enrolment::IfEmpty };
            with_open(open(access.builder(Mode::Write)?.enrol(enrolment), &dir)?, |_| Ok(()))
        }
        Command::Proof(command) => proofs::run(&access, command),
        Command::Volume(command) => volume::run(&access, command),
        Command::Serve(options) => serve::run(&access, *options),
        Command::Compactor(options) => compactor::run(&access, &options),
        Command::Host(options) => host::run(options),
        Command::Attest(options) => attest::run(&access, &options),
        Command::Completions { shell } => {
            // The generator would panic on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut arguments::command(), "sealstone", &mut script);
            print(|out| out.write_all(&script))
        }
    }
}

fn init(
    access: &Access,
    dir: &Path,
    recovery_key_file: Option<&Path>,
    proofs: bool,
) -> Result<(), Failure> {
    let recovery = recovery_key_file.map(crate::credentials::read_key).transpose()?;
    let (builder, key) = (access.builder(Mode::Create)?, access.key()?);
    match access.places.try_open(builder.clone().read_only(true), dir, &key)? {
        Err(error) if error.kind() == ErrorKind::NotAStore => {}
        Err(error) => return Err(error.into()),
        Ok(_) => {
            let message = format!("{dir:?} holds a store already; choose an empty directory");
            return Err(Failure::new(Code::BadInput, message));
        }
    }
    let builder = builder.default_keyspace(sealstone::KeyspaceOptions::new().proofs(proofs));
    let builder = recovery.iter().fold(builder, Builder::recovery_key);
    with_open(access.places.open(builder, dir, &key)?, |_| Ok(()))
}
