//! Hadoop's variable-length integers and counted bytes, as its `WritableUtils` writes them.

/// A first byte of `LONG - n` announces `n` big-endian bytes of a number above 127.
const LONG: u8 = 0x90;

pub(crate) fn put_number(out: &mut Vec<u8>, number: u64) {
    if number < 128 {
        out.push(number as u8);
        return;
    }
    let unused = number.leading_zeros() as usize / 8;
    let bytes = &number.to_be_bytes()[unused..];
    out.push(LONG - bytes.len() as u8);
    out.extend(bytes);
}

pub(crate) fn put_counted(out: &mut Vec<u8>, bytes: impl AsRef<[u8]>) {
    put_number(out, bytes.as_ref().len() as u64);
    out.extend(bytes.as_ref());
}

/// `None` also for a negative number, which no token has.
pub(crate) fn take_number(input: &mut &[u8]) -> Option<u64> {
    let &first = input.split_off_first()?;
    if first < 128 {
        return Some(first.into());
    }
    let length = LONG.checked_sub(first).filter(|length| (1..=8).contains(length))?;
    let bytes = input.split_off(..usize::from(length))?;
    Some(bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

pub(crate) fn take_counted<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_number(input)?).ok()?;
    input.split_off(..length)
}

#[test]
fn numbers_are_laid_out_as_in_hadoop() {
    for (number, expected) in
        [(0, "00"), (127, "7f"), (128, "8f80"), (256, "8e0100"), (1 << 40, "8a010000000000")]
    {
        let mut bytes = Vec::new();
        put_number(&mut bytes, number);
        assert_eq!(hex::encode(&bytes), expected);
        assert_eq!(take_number(&mut &bytes[..]), Some(number));
        assert_eq!(take_number(&mut &bytes[..bytes.len() - 1]), None);
    }
}
