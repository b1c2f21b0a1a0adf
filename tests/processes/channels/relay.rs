//! A relay between a channel and its real server, which can spoil the next send.

use std::sync::Arc;

use cheliped_testkit::conformance::Trouble;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// What the relay does with bytes from the channel.
pub(super) enum Spoil {
    /// Passes on these instead.
    Replace(String),
    /// Answers with these itself.
    Answer(String),
    /// Passes them on, and hangs up when the server answers.
    LoseAnswer,
}

type Rule = fn(Trouble, &str) -> Option<Spoil>;

pub(super) struct Relay {
    pub(super) port: u16,
    pub(super) trouble: Arc<Mutex<Option<Trouble>>>,
}

impl Relay {
    /// While there is a trouble, `rule` is asked about all that the channel sends, until it spoils some.
    pub(super) async fn start(server: u16, rule: Rule) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), trouble: Arc::default() };
        let trouble = relay.trouble.clone();
        tokio::spawn(async move {
            while let Ok((channel, _)) = listener.accept().await {
                tokio::spawn(serve(channel, server, rule, trouble.clone()));
            }
        });
        relay
    }
}

async fn serve(
    mut channel: TcpStream,
    server: u16,
    rule: Rule,
    trouble: Arc<Mutex<Option<Trouble>>>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server)).await?;
    channel.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut up, mut down, mut loses_answer) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
    loop {
        tokio::select! {
            read = server.read(&mut down) => match read? {
                count if count == 0 || loses_answer => return Ok(()),
                count => channel.write_all(&down[..count]).await?,
            },
            read = channel.read(&mut up) => {
                let bytes = &up[..read?];
                let spoil = trouble.lock().and_then(|it| rule(it, &String::from_utf8_lossy(bytes)));
                trouble.lock().take_if(|_| spoil.is_some());
                loses_answer |= matches!(spoil, Some(Spoil::LoseAnswer));
                match spoil {
                    _ if bytes.is_empty() => return Ok(()),
                    Some(Spoil::Answer(answer)) => return channel.write_all(answer.as_bytes()).await,
                    Some(Spoil::Replace(other)) => server.write_all(other.as_bytes()).await?,
                    _ => server.write_all(bytes).await?,
                }
            }
        }
    }
}
