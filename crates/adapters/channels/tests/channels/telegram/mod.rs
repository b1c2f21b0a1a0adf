mod kinds;
mod receiving;
mod sending;
mod server;

use cheliped_channels::{Telegram, TelegramConfig};
use cheliped_delivery::{Channel, Target};
use cheliped_testkit::conformance;
use serde_json::json;

use self::server::{Server, TOKEN, merged};

#[tokio::test]
async fn it_conforms() {
    let server = Server::start().await;
    assert_eq!(conformance::channel(&server.bot(json!({})), &server).await, [""; 0]);
}

#[test]
fn every_spelling_of_a_chat_gives_one_target() {
    let bot = Telegram::new(TOKEN);
    for (text, to, topic) in [
        ("42", "42", None),
        (" TG:user:042 ", "42", None),
        ("telegram:group:-100:topic:7", "-100", Some("7".to_owned())),
        ("@Crab_News", "@crab_news", None),
    ] {
        assert_eq!(bot.target(text), Ok(Target::new(to).thread(topic)));
    }
    for text in ["", "@", "@a b", "crab", "slack:42", "42:topic:", "42:topic:-1"] {
        assert!(bot.target(text).is_err(), "{text}");
    }
}

#[test]
fn a_bad_setting_is_named_and_no_secret_is_shown() {
    let hook =
        |rest| merged(json!({"webhookUrl": "https://example.com", "webhookSecret": "s"}), rest);
    for (settings, key) in [
        (json!({"botToken": null}), "botToken"),
        (json!({"botToken": " "}), "botToken"),
        (json!({"apiRoot": "example.com"}), "apiRoot"),
        (json!({"apiRoot": format!("https://example.com/bot{TOKEN}")}), "apiRoot"),
        (json!({"proxy": format!("ftp://{TOKEN}@example.com")}), "proxy"),
        (hook(json!({"webhookUrl": "/hook"})), "webhookUrl"),
        (hook(json!({"webhookSecret": null})), "webhookSecret"),
        (hook(json!({"webhookSecret": TOKEN})), "webhookSecret"),
        (hook(json!({"webhookPath": "/{any}"})), "webhookPath"),
    ] {
        let config = serde_json::from_value(merged(json!({"botToken": TOKEN}), settings)).unwrap();
        let error = Telegram::from_config(&config).unwrap_err();
        assert_eq!(error.key, key);
        assert!(!error.to_string().contains(TOKEN));
    }
    let settings = json!({"botToken": TOKEN, "proxy": format!("socks5://{TOKEN}@127.0.0.1:1080")});
    let config: TelegramConfig = serde_json::from_value(settings).unwrap();
    assert!(!format!("{config:?} {:?}", Telegram::from_config(&config).unwrap()).contains(TOKEN));
}

#[test]
fn message_ids_are_scoped_by_the_bot_and_not_by_its_secret() {
    let scope = |token| Telegram::new(token).inbound().unwrap().id_scope();
    assert_eq!(["7:old", "7:new", "8:old"].map(scope), ["7", "7", "8"].map(|id| Some(id.into())));
}
