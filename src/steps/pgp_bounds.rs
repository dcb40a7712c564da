//! Finds bytes around a PGP message. gpg passes over them without an error, so joined files would lose rows.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use bzip2::bufread::BzDecoder;
use flate2::bufread::{DeflateDecoder, ZlibDecoder};

/// A compressed packet that states no length (RFC 9580, 4.2.2), as gpg writes for a file that is only signed.
const OPEN_ENDED_PACKET: u8 = 0xa3;

/// Some programs start each message with this packet, which means nothing (RFC 9580, 5.8). Its header is in the
/// old or the new format.
const MARKER_PACKETS: [&[u8; 5]; 2] = [b"\xa8\x03PGP", b"\xca\x03PGP"];

const END_LINES: [&[u8]; 2] = [b"-----END PGP MESSAGE-----", b"-----END PGP SIGNATURE-----"];

/// Longer lines are read in parts.
const MAX_LINE_BYTES: u64 = 64 << 10;

/// Call it only for a message that gpg has read to its end.
pub fn has_bytes_outside(mut message: &File) -> io::Result<bool> {
    message.rewind()?;
    let mut bytes = BufReader::with_capacity(256 << 10, message);
    while let Some(&start) = bytes.fill_buf()?.first_chunk()
        && MARKER_PACKETS.contains(&&start)
    {
        bytes.consume(start.len());
    }
    let found = match *bytes.fill_buf()? {
        [OPEN_ENDED_PACKET, algorithm, ..] => has_bytes_after_packet(algorithm, bytes),
        [0xef, 0xbb, 0xbf, ..] => {
            bytes.consume("\u{feff}".len());
            has_text_outside_armor(bytes)
        }
        // Programs write any other binary packet with its length, and gpg complains of what follows that.
        [0x80..=0xff, ..] => Ok(false),
        _ => has_text_outside_armor(bytes),
    };
    message.rewind().and(found)
}

/// Only the compressed data itself shows where it ends.
fn has_bytes_after_packet(algorithm: u8, mut bytes: impl BufRead) -> io::Result<bool> {
    bytes.consume(2);
    let mut content: Box<dyn Read> = match algorithm {
        1 => Box::new(DeflateDecoder::new(&mut bytes)),
        2 => Box::new(ZlibDecoder::new(&mut bytes)),
        3 => Box::new(BzDecoder::new(&mut bytes)),
        _ => return Ok(false),
    };
    match io::copy(&mut content, &mut io::sink()) {
        Err(error) if error.raw_os_error().is_some() => Err(error),
        // gpg has had all the content, so only the data's own end mark is amiss.
        _ => {
            drop(content);
            has_more(bytes)
        }
    }
}

fn has_text_outside_armor(mut bytes: impl BufRead) -> io::Result<bool> {
    let (mut line, mut has_begun) = (Vec::new(), false);
    while bytes.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        let text = line.trim_ascii();
        let is_outside = match has_begun {
            false => !text.is_empty() && !text.starts_with(b"-----BEGIN PGP "),
            // The first message has lost its end line.
            true => line.starts_with(b"-----BEGIN PGP ") && !line.starts_with(b"-----BEGIN PGP SIGNATURE"),
        };
        if is_outside {
            break;
        } else if let Some(rest) = END_LINES.iter().find_map(|end| line.strip_prefix(*end)) {
            return has_more(rest.chain(bytes));
        }
        has_begun |= !text.is_empty();
        line.clear();
    }
    Ok(true)
}

/// Whether anything is left but white space, or the NULs with which some transfers fill their last block.
fn has_more(bytes: impl BufRead) -> io::Result<bool> {
    let is_padding = |byte: &io::Result<u8>| byte.as_ref().is_ok_and(|byte| byte.is_ascii_whitespace() || *byte == 0);
    Ok(bytes.bytes().find(|byte| !is_padding(byte)).transpose()?.is_some())
}
