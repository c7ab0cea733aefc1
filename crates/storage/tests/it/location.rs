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

#[cfg(feature = "postgres")]
#[test]
fn a_password_is_never_shown() {
    let storage = Storage::postgres("postgres://me:secret@db.invalid:1/app?password=secret");
    assert_eq!(format!("{:?}", storage.unwrap()), "Storage(postgres://db.invalid:1/app)");
}
