//! A throwaway Postfix and Dovecot on loopback, which deliver only to their own mailboxes. They
//! need root.
//!
//! No signature is checked. A rule has Postfix vouch for the domain of the envelope's sender, as a
//! DMARC check by SPF would, so a mail whose `From` has another domain is a forgery.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::system::{Daemon, apt_install, free_port, id, is_root, output};

/// The first word of Postfix's `Authentication-Results`.
pub const AUTHSERV_ID: &str = "mx.example.com";
/// Every mailbox's password.
pub const PASSWORD: &str = "the-mailbox-secret";
/// The mailboxes. Each is at both `example.com` and `example.net`.
pub const USERS: [&str; 6] = ["agent", "ann", "ben", "cy", "dee", "eve"];

/// The two servers, with their data in a temporary folder. Dropping this stops them.
#[derive(Debug)]
pub struct Mail {
    _daemons: [Daemon; 2],
    folder: TempDir,
    /// For IMAP, plain or with STARTTLS.
    pub imap: u16,
    /// For IMAP over TLS.
    pub imaps: u16,
    /// For SMTP, plain or with STARTTLS.
    pub smtp: u16,
    /// For SMTP over TLS.
    pub smtps: u16,
}

/// Installs Debian's packages, unless the programs are there.
pub fn obtain() -> Result<()> {
    ensure!(is_root()?, "Postfix starts only as root");
    if !["/usr/sbin/postfix", "/usr/lib/dovecot/imap"].iter().all(|it| Path::new(it).exists()) {
        eprintln!("installing Postfix and Dovecot");
        let choose = "echo 'postfix postfix/main_mailer_type select No configuration' | debconf-set-selections";
        output(Command::new("sh").args(["-c", choose]))?;
        apt_install(&["postfix", "dovecot-imapd", "openssl"])?;
    }
    Ok(())
}

impl Mail {
    /// Returns once both take connections.
    pub fn start() -> Result<Self> {
        obtain()?;
        let folder = tempfile::Builder::new().prefix("cheliped-mail-").tempdir()?;
        let root = folder.path();
        fs::set_permissions(root, fs::Permissions::from_mode(0o755))?;
        let [imap, imaps, smtp, smtps] = [free_port()?, free_port()?, free_port()?, free_port()?];
        let owner = (id(&["-u", "nobody"])?, id(&["-g", "nobody"])?);
        for name in ["mail", "postfix", "queue"] {
            fs::create_dir(root.join(name))?;
        }
        chown(root.join("mail"), Some(owner.0), Some(owner.1))?;
        let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE -keyout key.pem -out cert.pem";
        output(Command::new("openssl").args(certify.split(' ')).current_dir(root))?;

        let daemons = [dovecot(root, owner, [imap, imaps])?, postfix(root, owner, [smtp, smtps])?];
        Ok(Self { _daemons: daemons, folder, imap, imaps, smtp, smtps })
    }

    /// The certificate of both servers, which is for the name `localhost`.
    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("cert.pem")
    }

    /// The Maildir of `user`.
    pub fn maildir(&self, user: &str) -> PathBuf {
        self.folder.path().join("mail").join(user)
    }

    /// Whether Postfix has delivered all that it has taken.
    pub fn is_idle(&self) -> Result<bool> {
        let mut list = Command::new("/usr/sbin/postqueue");
        Ok(output(list.arg("-c").arg(self.folder.path().join("postfix")).arg("-j"))?.is_empty())
    }

    /// Has Dovecot number the mails of `user` anew, as it does when it has lost its index.
    pub fn renumber(&self, user: &str) -> Result<()> {
        let (config, maildir) = (self.folder.path().join("dovecot.conf"), self.maildir(user));
        let validity = |list: String| {
            list.split(' ').find_map(|word| word.strip_prefix('V')?.parse::<u32>().ok())
        };
        let before = validity(fs::read_to_string(maildir.join("dovecot-uidlist"))?)
            .context("no UIDVALIDITY")?;
        for entry in fs::read_dir(&maildir)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with("dovecot") {
                fs::remove_file(entry.path())?;
            }
        }
        let mut update = Command::new("doveadm");
        update.arg("-c").arg(config).args(["mailbox", "update", "-u", user, "--uid-validity"]);
        output(update.args([&(before + 1000).to_string(), "INBOX"])).map(drop)
    }
}

fn dovecot(root: &Path, (uid, gid): (u32, u32), [imap, imaps]: [u16; 2]) -> Result<Daemon> {
    let (config, folder) = (root.join("dovecot.conf"), root.display());
    let text = format!(
        "base_dir = {folder}/run
state_dir = {folder}/run
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
ssl_cert = <{folder}/cert.pem
ssl_key = <{folder}/key.pem
auth_failure_delay = 0
mail_location = maildir:{folder}/mail/%n
mail_fsync = never
passdb {{
  driver = static
  args = password={PASSWORD}
}}
userdb {{
  driver = static
  args = uid={uid} gid={gid} home={folder}/mail/%n allow_all_users=yes
}}
service imap-login {{
  inet_listener imap {{
    port = {imap}
  }}
  inet_listener imaps {{
    port = {imaps}
  }}
}}
service auth {{
  unix_listener {folder}/auth {{
    mode = 0666
  }}
}}
"
    );
    fs::write(&config, text)?;
    let command = |last| {
        let mut command = Command::new("/usr/sbin/dovecot");
        command.arg("-c").arg(&config).arg(last);
        command
    };
    Daemon::start(&mut command("-F"), Some(command("stop")), &root.join("dovecot.log"), imaps)
}

fn postfix(root: &Path, (uid, gid): (u32, u32), [smtp, smtps]: [u16; 2]) -> Result<Daemon> {
    let (config, folder) = (root.join("postfix"), root.display());
    let boxes = USERS
        .map(|user| format!("{user}@example.com={user}/ {user}@example.net={user}/"))
        .join(" ");
    let main = format!(
        "compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = /dev/stdout
myhostname = {AUTHSERV_ID}
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mydestination =
alias_maps =
default_transport = error:only the test's own mailboxes
relay_transport = error:only the test's own mailboxes
smtpd_peername_lookup = no
in_flow_delay = 0
recipient_delimiter = +
message_size_limit = 50000000
virtual_mailbox_domains = example.com example.net
virtual_mailbox_base = {folder}/mail
virtual_mailbox_maps = inline:{{ {boxes} }}
virtual_uid_maps = static:{uid}
virtual_gid_maps = static:{gid}
smtpd_sasl_auth_enable = yes
smtpd_sasl_type = dovecot
smtpd_sasl_path = {folder}/auth
smtpd_relay_restrictions = reject_unauth_destination
smtpd_tls_security_level = may
smtpd_tls_chain_files = {folder}/key.pem {folder}/cert.pem
smtpd_data_restrictions = check_sender_access regexp:{folder}/postfix/vouch
"
    );
    let mut master = format!(
        "127.0.0.1:{smtp} inet n - n - - smtpd
127.0.0.1:{smtps} inet n - n - - smtpd -o smtpd_tls_wrappermode=yes
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
tlsmgr unix - - n 1000? 1 tlsmgr
rewrite unix - - n - - trivial-rewrite
virtual unix - n n - - virtual
showq unix n - n - - showq
postlog unix-dgram n - n - 1 postlogd
"
    );
    for (name, program) in [
        ("bounce", "bounce"),
        ("defer", "bounce"),
        ("trace", "bounce"),
        ("error", "error"),
        ("retry", "error"),
        ("anvil", "anvil"),
        ("proxymap", "proxymap"),
    ] {
        master += &format!("{name} unix - - n - - {program}\n");
    }
    let vouch = format!(
        "/@(.+)$/ PREPEND Authentication-Results: {AUTHSERV_ID}; dmarc=pass header.from=$1\n"
    );
    for (name, text) in [("main.cf", main), ("master.cf", master), ("vouch", vouch)] {
        // Postfix waits for a configuration that has only just been written.
        let file = config.join(name);
        fs::write(&file, text)?;
        fs::File::open(file)?.set_modified(std::time::UNIX_EPOCH)?;
    }
    let command = |last| {
        let mut command = Command::new("/usr/sbin/postfix");
        command.arg("-c").arg(&config).arg(last);
        command
    };
    Daemon::start(&mut command("start-fg"), Some(command("stop")), &root.join("postfix.log"), smtps)
}
