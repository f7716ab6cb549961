//! An image's reference, such as `localhost:5000/shop:1.2@sha256:…`.

pub struct Reference<'a> {
    pub repository: &'a str,
    pub tag: &'a str,
    /// Empty if it has none.
    pub digest: &'a str,
}

pub fn parse(image: &str) -> Reference<'_> {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    // A colon before the last slash belongs to a registry's port.
    let (repository, tag) = name
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((name, "latest"));
    Reference {
        repository,
        tag,
        digest,
    }
}
