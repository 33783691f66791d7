//! The commands that give proofs.

use sealstone::Result;

use super::Session;
use crate::command::Range;

const MAX_PAGE_BYTES: usize = 256 << 10;

impl Session<'_> {
    /// Replies with the first page, under a new digest.
    pub(super) fn prove(&mut self, range: Range, challenge: Option<[u8; 32]>) -> Result<()> {
        self.pages = None;
        let db = self.db()?;
        let digest = challenge.map_or_else(|| db.digest(), |challenge| db.digest_for(challenge))?;
        let page_bytes = MAX_PAGE_BYTES.min(self.server.limits.message_bytes / 4);
        self.pages = Some(digest.prove_range(range).page_size(page_bytes));
        self.prove_next()
    }

    pub(super) fn prove_next(&mut self) -> Result<()> {
        // A page's size is known only once it has been made.
        if self.permit.is_none() && !self.enlarge() {
            self.replies.error(&self.too_large("reply"));
            return Ok(());
        }
        // A finished range would keep its files in place.
        match self.pages.as_mut().and_then(Iterator::next).transpose()? {
            Some(page) => self.replies.bulk(&page),
            None => self.replies.null(),
        }
        self.pages.take_if(|pages| pages.size_hint().1 == Some(0));
        Ok(())
    }
}
