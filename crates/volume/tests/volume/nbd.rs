//! What real clients never send. The command line's tests use those.

use std::io::{self, Cursor, Read, Write};

use sealstone::volume::{Volume, nbd};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::key;

struct Script<'a>(Cursor<&'a [u8]>, &'a mut Vec<u8>);

impl Read for Script<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Script<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

const HANDSHAKE: &[u8] = b"\0\0\0\x03IHAVEOPT\0\0\0\x01\0\0\0\0";

fn request(flags: u16, command: u16, offset: u64, length: u32, data: &[u8]) -> Vec<u8> {
    [
        &[0x25, 0x60, 0x95, 0x13][..],
        &flags.to_be_bytes(),
        &command.to_be_bytes(),
        b"a cookie",
        &offset.to_be_bytes(),
        &length.to_be_bytes(),
        data,
    ]
    .concat()
}

fn converse(volume: &Volume, input: &[u8]) -> Vec<u8> {
    let mut output = Vec::new();
    let _ = nbd::serve(volume, Script(Cursor::new(input), &mut output), &|_| ());
    output
}

#[test]
fn a_bad_request_gets_an_error_and_the_next_one_is_served() {
    let volume = Volume::builder().create_device(Disk::new(0).device(), 1 << 30, &key()).unwrap();
    let too_long = nbd::MAX_REQUEST_BYTES + 1;
    for (bad, status) in [
        (request(0, 0, (1 << 30) - 1, 2, b""), 22),
        (request(0, 0, 0, too_long, b""), 22),
        (request(0, 1, u64::MAX, 2, b"ab"), 28),
        (request(0, 1, 0, too_long, &vec![1; too_long as usize]), 22),
        (request(0, 4, 1 << 30, u32::MAX, b""), 22),
        (request(0, 99, 0, 0, b""), 22),
        (request(0x80, 1, 0, 1, b"a"), 22),
    ] {
        let output = converse(
            &volume,
            &[HANDSHAKE, &bad, &request(1, 1, 4095, 3, b"xyz"), &request(0, 0, 4094, 5, b"")]
                .concat(),
        );
        let reply =
            |status: u8| [&[0x67, 0x44, 0x66, 0x98, 0, 0, 0, status][..], b"a cookie"].concat();
        assert_eq!(output[28..], [reply(status), reply(0), reply(0), b"\0xyz\0".into()].concat());
    }
}

#[test]
fn a_write_with_fua_is_durable_when_it_is_answered() {
    for (flags, expected) in [(0, 0), (1, 7)] {
        struct Cut<'a>(Script<'a>, &'a Disk);
        impl Read for Cut<'_> {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.0.read(buffer).inspect(|count| {
                    if *count == 0 {
                        self.1.halt()
                    }
                })
            }
        }
        impl Write for Cut<'_> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0.write(bytes)
            }
            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let (disk, input, mut found) =
            (Disk::new(0), [HANDSHAKE, &request(flags, 1, 0, 1, &[7])].concat(), [9]);
        let volume = Volume::builder().create_device(disk.device(), 1 << 20, &key()).unwrap();
        nbd::serve(&volume, Cut(Script(Cursor::new(&input), &mut Vec::new()), &disk), &|_| ())
            .unwrap();
        drop(volume);
        disk.mend();
        disk.cut_power();
        Volume::builder()
            .open_device(disk.device(), &key())
            .unwrap()
            .read_at(&mut found, 0)
            .unwrap();
        assert_eq!(found, [expected]);
    }
}

#[test]
fn no_damage_to_a_conversation_causes_a_panic() {
    let volume = Volume::builder().create_device(Disk::new(0).device(), 1 << 16, &key()).unwrap();
    let go =
        b"\0\0\0\x03IHAVEOPT\0\0\0\x03\0\0\0\0IHAVEOPT\0\0\0\x07\0\0\0\x09\0\0\0\x01a\0\x01\0\x03";
    let genuine = [
        &go[..],
        &request(0, 1, 9, 2, b"ab"),
        &request(0, 4, 0, 5000, b""),
        &request(0, 0, 9, 2, b""),
    ]
    .concat();
    assert!(converse(&volume, &genuine).ends_with(b"a cookie\0\0"));
    for bit in 0..8 * genuine.len() {
        let mut damaged = genuine.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        converse(&volume, &damaged);
    }
    volume.verify().unwrap();
}
