use cheliped_store::{Version, Versioned};
use cheliped_types::{
    Message, Note, Notice, NoticeKind, Principal, RunKey, Timestamp, is_default, record,
};

use crate::{
    Audience, KeyForm, Log, SessionEntry, SessionKey, SessionWrite, SystemEvents, TranscriptEntry,
};

record! {
    /// All that is stored under a session key, apart from the transcript's entries.
    #[derive(Default)]
    pub struct SessionState {} optional {
        /// The entry. Without one the session is not listed, though input or events may wait for it.
        entry: Option<SessionEntry>,
        /// The extent of the transcript.
        log: Log,
        /// What the next turn should know.
        events: SystemEvents,
    }
}

/// A session while it is being changed. Nothing happens until its write is given to a store.
#[derive(Debug, Clone)]
pub struct SessionDraft {
    key: SessionKey,
    now: Timestamp,
    base: Option<Version>,
    state: SessionState,
    erase_transcript: bool,
    appended: Vec<TranscriptEntry>,
}

impl SessionDraft {
    /// Starts from what the store holds under `key`.
    pub fn new(key: SessionKey, stored: Option<Versioned<SessionState>>, now: Timestamp) -> Self {
        let (base, state) = stored.map(|stored| (stored.version, stored.value)).unzip();
        let state = state.unwrap_or_default();
        Self { key, now, base, state, erase_transcript: false, appended: Vec::new() }
    }

    /// The session's key.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// The time that this change bears.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The state, with the changes so far.
    pub fn state(&self) -> &SessionState {
        &self.state
    }

    /// The entry, if the session exists.
    pub fn entry(&self) -> Option<&SessionEntry> {
        self.state.entry.as_ref()
    }

    /// The entry, created if need be and marked as updated.
    pub fn entry_mut(&mut self) -> &mut SessionEntry {
        self.open(None)
    }

    /// As [`entry_mut`](Self::entry_mut), with the id for the conversation if it is a new one.
    pub fn open(&mut self, session_id: Option<&str>) -> &mut SessionEntry {
        let now = self.now;
        let create =
            || SessionEntry::new(id_or_fresh(session_id), now, now, now).key_form(KeyForm::Exact);
        let entry = self.state.entry.get_or_insert_with(create);
        entry.updated_at = entry.updated_at.max(now);
        entry
    }

    /// The events that wait for the next turn.
    pub fn events_mut(&mut self) -> &mut SystemEvents {
        &mut self.state.events
    }

    /// Adds `message` to the transcript.
    pub fn append(&mut self, run: Option<&RunKey>, audience: Audience, message: Message) {
        self.append_for(None, run, audience, message);
    }

    /// Adds a `message` of a run of `principal`. Guests are shown it whole only if that is a guest.
    pub fn append_for(
        &mut self,
        principal: Option<&Principal>,
        run: Option<&RunKey>,
        audience: Audience,
        message: Message,
    ) {
        if let (Message::Note(Note::Compaction { first_kept, .. }), Audience::Models) =
            (&message, audience)
        {
            self.state.log.summarized = *first_kept;
            self.entry_mut().compaction_count += 1;
        }
        let by_guest = principal.is_some_and(|principal| !principal.is_owner());
        if let Some(entry) = &mut self.state.entry {
            entry.has_guests |= by_guest;
        }
        let log = &mut self.state.log;
        let entry = TranscriptEntry::new(log.end, self.now, message);
        self.appended.push(entry.run(run.cloned()).audience(audience).by_guest(by_guest));
        log.end += 1;
        log.shown += u64::from(audience.includes_people());
    }

    /// Starts the conversation anew under the same id, behind a marker.
    pub fn reset(&mut self) {
        self.restart();
        let marker = Message::Notice(Notice::new(NoticeKind::Reset, "Reset"));
        self.append(None, Audience::People, marker);
    }

    /// Starts a new conversation under `session_id`, or under a fresh id.
    pub fn rotate(&mut self, session_id: Option<&str>) {
        let entry = self.restart();
        let previous = std::mem::replace(&mut entry.session_id, id_or_fresh(session_id));
        entry.previous_session_id = Some(previous);
    }

    fn restart(&mut self) -> &mut SessionEntry {
        self.forget();
        let now = self.now;
        let entry = self.entry_mut();
        entry.session_started_at = now;
        entry.last_interaction_at = None;
        (entry.last_run, entry.usage, entry.compaction_count) = Default::default();
        entry
    }

    fn forget(&mut self) {
        let end = self.state.log.end;
        self.state.log = Log::new(end, end, 0_u64);
        self.state.events = SystemEvents::default();
    }

    /// Replaces the transcript by `entries`, which are its own first entries. The positions of the rest
    /// are not used again, so that a stale one cannot name another entry.
    pub fn rewind(&mut self, entries: Vec<TranscriptEntry>) {
        let mut log = Log::new(self.state.log.end, self.state.log.start, 0_u64);
        for entry in entries.iter().filter(|entry| entry.seq >= log.start) {
            log.shown += u64::from(entry.audience.includes_people());
            if let Message::Note(Note::Compaction { first_kept, .. }) = &entry.message
                && entry.audience == Audience::Models
            {
                log.summarized = *first_kept;
            }
        }
        self.state.log = log;
        self.appended = entries;
        self.erase_transcript = true;
    }

    /// Removes the entry, and leaves the transcript in the store.
    pub fn remove_entry(&mut self) {
        self.forget();
        self.state.entry = None;
    }

    /// Removes the entry and the transcript.
    pub fn erase(&mut self) {
        self.state = SessionState::default();
        self.appended.clear();
        self.erase_transcript = true;
    }

    /// The write that stores these changes, if no other has come first.
    pub fn into_write(self) -> SessionWrite {
        SessionWrite {
            key: self.key,
            expected: self.base,
            next: Some(self.state).filter(|state| !is_default(state)).map(Versioned::fresh),
            erase_transcript: self.erase_transcript,
            append: self.appended,
        }
    }
}

fn id_or_fresh(id: Option<&str>) -> String {
    id.map_or_else(|| uuid::Uuid::new_v4().to_string(), Into::into)
}
