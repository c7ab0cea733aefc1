use mcp_extend_storage::{Schema, Storage, sqlx};

const EMPTY: Schema = Schema { component: "empty", migrations: &[] };

#[tokio::test]
async fn a_file_is_made_where_it_was_named_private_and_durable() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new folder/100%41 ?mode=ro#データ.db");
    let storage = Storage::sqlite(&path);
    storage.migrate(&EMPTY).await.unwrap();

    let file = path.metadata().unwrap();
    assert!(file.len() > 0);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file) & 0o777, 0o600);
    let modes = sqlx::query_as("SELECT * FROM pragma_journal_mode, pragma_synchronous");
    let modes: (String, i64) = modes.fetch_one(storage.pool()).await.unwrap();
    assert_eq!(modes, ("wal".into(), 2), "2 is FULL");
}

#[tokio::test]
async fn a_file_that_is_no_database_is_named_and_left_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "a letter\n".repeat(100);
    std::fs::write(&file, &text).unwrap();
    let error = Storage::sqlite(file.path()).migrate(&EMPTY).await.unwrap_err().to_string();
    assert!(error.contains(file.path().to_str().unwrap()), "{error}");
    assert!(error.contains("not a database"), "{error}");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
}

#[test]
fn an_unknown_location_is_refused() {
    let error = "mysql://me:secret@db.invalid/app".parse::<Storage>().unwrap_err().to_string();
    assert!(error.contains("`mysql://` is unknown") && !error.contains("secret"), "{error}");
    assert!("".parse::<Storage>().is_err());
}

#[test]
fn a_connection_string_is_not_taken_for_a_file() {
    for location in [
        "host=db user=me password=secret",
        " password = secret://x",
        "Server=db;Password=secret",
        "me:secret@db/app",
        "postgres:/me:secret@db/app",
    ] {
        let error = location.parse::<Storage>().unwrap_err().to_string();
        assert!(error.contains("connection string") && !error.contains("secret"), "{error}");
    }
    assert!("./a=b.db".parse::<Storage>().unwrap().file().is_some());
}

#[cfg(feature = "postgres")]
#[test]
fn a_url_is_read_as_libpq_reads_it_and_shown_without_its_password() {
    for (url, shown) in [
        ("me:secret@db.invalid:1/app?password=secret", "db.invalid:1/app"),
        ("me:secret?#@[::1]:1,db.invalid:2/a+b%20c", "[::1]:1,db.invalid:2/a+b c"),
        ("ignored:1/ignored?host=%2Frun&port=2&dbname=app&keepalives=1", "/run:2/app"),
    ] {
        let storage = Storage::postgres(&format!("postgresql://{url}")).unwrap();
        assert_eq!(format!("{storage:?}"), format!("Storage(postgres://{shown})"));
    }
}

#[cfg(feature = "postgres")]
#[test]
fn a_url_that_cannot_be_honoured_is_refused_without_its_password() {
    for (url, cause) in [
        ("db/app?sslpassword=secret", "sslpassword"),
        ("db/app?channel_binding=require", "channel_binding"),
        ("db/app?sslcrl=revoked.pem", "sslcrl"),
        ("db/app?target_session_attrs=standby", "target_session_attrs"),
        ("db/app?sslmod=require", "sslmod"),
        ("db/app?sslmode=secret", "`sslmode` must be"),
        ("db/app?sslmode=require&sslrootcert=system", "needs `sslmode=verify-full`"),
        ("db/app?password=a&secret", "no `=`"),
        ("me:a@secret@db/app", "%40"),
        ("me:1/secret@db/app", "%2F"),
        ("me:secret%@db/app", "%25"),
        ("me:secret/app", "port"),
        ("a,b/app?port=1,2,3", "same number"),
    ] {
        let error = Storage::postgres(&format!("postgres://{url}")).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("secret"), "{url}: {error}");
    }
}
