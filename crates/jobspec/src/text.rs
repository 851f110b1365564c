//! The one place where the bytes of a user's file become text.

/// Why a file is not text. It quotes nothing of the file, which may hold secrets.
#[derive(Debug, Eq, PartialEq, thiserror::Error)]
pub enum TextError {
    #[error("line {line} is not {encoding} text")]
    Malformed { line: usize, encoding: &'static str },
    #[error("line {line} has a NUL character, like binary data or UTF-16 without a byte order mark")]
    Nul { line: usize },
}

/// Reads UTF-8, or the encoding that a byte order mark names. The mark is left out, and line ends are kept.
pub fn decode_text(bytes: &[u8]) -> Result<String, TextError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let line_of = |character| text.split('\n').take_while(|line| !line.contains(character)).count() + 1;
    if text.contains('\0') {
        return Err(TextError::Nul { line: line_of('\0') });
    }
    if is_malformed {
        let line = line_of(char::REPLACEMENT_CHARACTER);
        return Err(TextError::Malformed { line, encoding: encoding.name() });
    }
    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(order).collect()
    }

    #[test]
    fn a_byte_order_mark_picks_the_encoding_and_is_left_out() {
        let marked = "\u{feff}é\r\n";
        for bytes in
            ["é\r\n".into(), marked.into(), utf16(marked, u16::to_le_bytes), utf16(marked, u16::to_be_bytes)]
        {
            assert_eq!(decode_text(&bytes).unwrap(), "é\r\n");
        }
    }

    #[test]
    fn what_is_not_text_is_an_error_with_its_line_and_cause() {
        let error = |bytes: &[u8]| decode_text(bytes).unwrap_err().to_string();
        assert_eq!(error(b"a\ncaf\xe9\n"), "line 2 is not UTF-8 text");
        assert_eq!(error(b"\xff\xfea\0b"), "line 1 is not UTF-16LE text");
        assert!(error(&utf16("é", u16::to_le_bytes)).contains("UTF-16 without a byte order mark"));
    }
}
