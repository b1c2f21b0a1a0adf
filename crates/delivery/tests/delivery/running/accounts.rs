use std::sync::Arc;

use cheliped_delivery::{
    Account, AccountConfig, Accounts, DmPolicy, IncomingFile, MAX_FILES, RoomHistory,
};
use cheliped_store::MemoryRecords;

use super::platform::{Platform, message, route};

#[test]
fn the_check_names_the_setting_at_fault() {
    let fault = |accounts: Vec<Account>| {
        Accounts::from_iter(accounts).check().err().map(|error| error.setting)
    };
    let hook = |id, path| Platform { webhook_path: Some(path), ..Platform::default() }.account(id);
    let open = Account::new(
        Platform::default(),
        "default",
        AccountConfig::new().dm_policy(DmPolicy::Open),
    );
    assert_eq!(fault(vec![hook("a", "/a"), hook("b", "/b")]), None);
    assert_eq!(fault(vec![open]).unwrap(), "channels.chat.dmPolicy");
    assert_eq!(fault(vec![hook("a", "/a"), hook("A", "/b")]).unwrap(), "channels.chat.accounts.a");
    for path in ["/a", "b", "/health", "/media/b"] {
        let setting = fault(vec![hook("a", "/a"), hook("b", path)]);
        assert_eq!(setting.unwrap(), "channels.chat.accounts.b.webhookPath");
    }
}

#[tokio::test(start_paused = true)]
async fn a_download_accounts_for_every_file() {
    let mut message = message("files");
    message.files = vec![IncomingFile::new("ok", None, None); MAX_FILES + 2];
    message.files[0].locator = "far too long".into();
    let downloads = Platform::default().account("default").download(&message, 4).await;
    assert_eq!(downloads.files.len(), MAX_FILES - 1);
    assert_eq!(downloads.problems, ["too large"]);
    assert_eq!(downloads.left_out, 2);
}

#[tokio::test(start_paused = true)]
async fn a_room_keeps_its_newest_unseen_messages() {
    let history = RoomHistory::new(Arc::new(MemoryRecords::default()));
    for text in ["one", "two", "three", "three", ""] {
        history.overhear(&route(), &message(text), 2).await.unwrap();
    }
    let seen = history.read(&route()).await.unwrap();
    assert_eq!(Vec::from_iter(seen.iter().map(|said| &said.text)), ["two", "three"]);
    history.overhear(&route(), &message("four"), 2).await.unwrap();
    history.forget(&route(), &seen).await.unwrap();
    assert_eq!(history.read(&route()).await.unwrap()[0].text, "four");
    history.erase(&route()).await.unwrap();
    assert!(history.read(&route()).await.unwrap().is_empty());
}
