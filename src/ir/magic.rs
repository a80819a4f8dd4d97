//! What the first bytes of a file spell.

use crate::error::{Result, ensure};

pub(crate) const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

/// The first bytes, without a byte-order mark or leading white space.
pub(crate) fn opening(content: &[u8]) -> &[u8] {
    let head = &content[..content.len().min(1024)];
    head.strip_prefix(UTF8_MARK).unwrap_or(head).trim_ascii_start()
}

pub(crate) fn opens_with(content: &[u8], prefix: &str) -> bool {
    opening(content).get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

/// Refuses what a download leaves in place of any kind of file.
pub(crate) fn refuse_failed_download(content: &[u8]) -> Result<()> {
    let is_pointer = opens_with(content, "version https://git-lfs");
    ensure!(!is_pointer, "this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`");
    let is_page = ["<!doctype", "<html", "<head>", "<!-- "].iter().any(|tag| opens_with(content, tag));
    ensure!(!is_page, "this is a web page (HTML), not the file itself; download the raw file");
    Ok(())
}
