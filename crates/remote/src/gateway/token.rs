//! The ids and tokens of jobs.

use cheliped_admission::Attempt;
use cheliped_store::digest::digest;
use cheliped_types::Token;
use uuid::Uuid;

const JOB_ID_BYTES: usize = 16;

/// Derives a job's id from its attempt. A run's key may be used again, so its time is part of it.
pub(super) fn job_id(attempt: &Attempt) -> String {
    let lease = attempt.lease();
    let accepted_at = attempt.run().accepted_at.as_millis().to_string();
    digest(&[lease.run.as_str(), &accepted_at, &lease.token.to_string()], JOB_ID_BYTES)
}

pub(super) fn new_secret() -> Token {
    Token::new(format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()))
}

/// The token of one job: `<id>.<secret>`.
pub(super) struct JobToken<'a> {
    pub(super) id: &'a str,
    pub(super) secret: &'a str,
}

impl<'a> JobToken<'a> {
    /// The id is a stranger's text and becomes a key in the store, so its length is checked here.
    pub(super) fn read(token: &'a str) -> Option<Self> {
        let (id, secret) = token.split_once('.')?;
        (id.len() == 2 * JOB_ID_BYTES).then_some(Self { id, secret })
    }

    pub(super) fn write(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_token_in_the_written_form_names_a_job() {
        let id = "0f".repeat(JOB_ID_BYTES);
        let written = JobToken { id: &id, secret: "a.b" }.write();
        let read = JobToken::read(&written).map(|token| (token.id, token.secret));
        assert_eq!(read, Some((id.as_str(), "a.b")));
        for token in ["", ".", &id, "short.secret", &format!("0{written}")] {
            assert!(JobToken::read(token).is_none(), "{token}");
        }
    }
}
