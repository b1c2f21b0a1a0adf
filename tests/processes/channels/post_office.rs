//! People who write and read mail on a Postfix and a Dovecot.

use std::fs;
use std::time::Duration;

use mail_parser::{Message, MessageParser};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use xtask::mail::{AUTHSERV_ID, Mail, PASSWORD};

pub(super) const AGENT: &str = "agent@example.com";

pub(super) fn settings(mail: &Mail) -> Value {
    let (imap, smtp) =
        (format!("imap://127.0.0.1:{}", mail.imap), format!("smtp://127.0.0.1:{}", mail.smtp));
    json!({ "address": AGENT, "password": PASSWORD, "imap": imap, "smtp": smtp, "authservId": AUTHSERV_ID })
}

/// Hands Postfix the mail `text` for the agent, from the envelope's sender `from`.
pub(super) async fn post(mail: &Mail, from: &str, text: &[u8]) {
    let mut server = BufReader::new(TcpStream::connect(("127.0.0.1", mail.smtp)).await.unwrap());
    let data = [
        &text.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]),
        &b"\r\n.\r\n"[..],
    ]
    .concat();
    let commands = [
        String::new(),
        "HELO example.net\r\n".into(),
        format!("MAIL FROM:<{from}>\r\n"),
        format!("RCPT TO:<{AGENT}>\r\n"),
        "DATA\r\n".into(),
    ];
    for command in commands.map(String::into_bytes).into_iter().chain([data]) {
        let mut reply = String::new();
        server.write_all(&command).await.unwrap();
        server.read_line(&mut reply).await.unwrap();
        assert!(reply.starts_with(['2', '3']), "{reply}");
    }
}

/// Has `user` write to the agent. `rest` is further headers, an empty line and the body.
pub(super) async fn write(mail: &Mail, user: &str, id: &str, rest: &str) {
    let from = format!("{user}@example.net");
    post(mail, &from, format!("From: {from}\nTo: {AGENT}\nMessage-ID: <{id}>\n{rest}").as_bytes())
        .await;
}

/// The mail that `user` has got, oldest first, once none is on its way.
pub(super) async fn received(mail: &Mail, user: &str) -> Vec<Message<'static>> {
    while !mail.is_idle().unwrap() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let mut files = Vec::from_iter(
        fs::read_dir(mail.maildir(user).join("new")).into_iter().flatten().flatten(),
    );
    files.sort_by_key(|file| file.metadata().unwrap().modified().unwrap());
    files
        .iter()
        .map(|file| {
            MessageParser::default().parse(&fs::read(file.path()).unwrap()).unwrap().into_owned()
        })
        .collect()
}

pub(super) async fn texts(mail: &Mail, user: &str) -> Vec<String> {
    received(mail, user)
        .await
        .iter()
        .map(|it| it.body_text(0).unwrap().trim_end().to_owned())
        .collect()
}
