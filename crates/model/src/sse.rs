//! Splits a byte stream into the data of its server-sent events, within a bound on their size.

/// A whole reply comes back in the last Responses event, so this is well above the largest reply.
pub(crate) const LARGEST_EVENT: usize = 16 << 20;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Default)]
pub(crate) struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
    /// A line feed that comes next belongs to the line that has just ended.
    after_return: bool,
}

impl Events {
    /// The data of the next event that ends within `input`, which is consumed up to there.
    pub(crate) fn next(&mut self, input: &mut &[u8]) -> Option<Vec<u8>> {
        while let Some(&first) = input.first() {
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                *input = &input[1..];
                continue;
            }
            let Some(end) = input.iter().position(|&byte| byte == b'\n' || byte == b'\r') else {
                self.line.extend_from_slice(std::mem::take(input));
                break;
            };
            self.line.extend_from_slice(&input[..end]);
            self.after_return = input[end] == b'\r';
            *input = &input[end + 1..];
            if self.line.is_empty() && !self.data.is_empty() {
                return Some(std::mem::take(&mut self.data));
            }
            self.end_line();
        }
        None
    }

    /// The data of an event that the stream ended without closing.
    pub(crate) fn rest(&mut self) -> Vec<u8> {
        self.end_line();
        std::mem::take(&mut self.data)
    }

    pub(crate) fn is_oversized(&self) -> bool {
        self.line.len() + self.data.len() > LARGEST_EVENT
    }

    /// Every wire repeats an event's name in its data, so only data is kept.
    fn end_line(&mut self) {
        let line = self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line);
        // Some versions of llama.cpp send a failure in a field of its own.
        if let Some(data) = line.strip_prefix(b"data:").or_else(|| line.strip_prefix(b"error:")) {
            if !self.data.is_empty() {
                self.data.push(b'\n');
            }
            if line.starts_with(b"error:") {
                self.data.extend_from_slice(&[br#"{"error":"#, data, b"}"].concat());
            } else {
                self.data.extend_from_slice(data.trim_ascii());
            }
        }
        self.line.clear();
    }
}
