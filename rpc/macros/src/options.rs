//! The options of `#[service]`, and of `#[rpc]` on a method or an argument.

use proc_macro2::TokenStream;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::{Attribute, Error, LitStr, Path, Result};

#[derive(Default)]
pub struct ServiceOptions {
    pub name: Option<String>,
    pub is_evolvable: bool,
    /// Where the library is, for a crate that has it only through another.
    pub library: Option<Path>,
    /// A function that says which of the service's errors are failures.
    pub is_failure: Option<Path>,
}

#[derive(Default)]
pub struct MethodOptions {
    pub name: Option<String>,
    pub is_inline: bool,
    pub is_idempotent: bool,
    pub is_one_way: bool,
    /// `None` leaves it to the name of the return type.
    pub is_fallible: Option<bool>,
}

#[derive(Default)]
pub struct ArgumentOptions {
    pub name: Option<String>,
    pub has_default: bool,
}

pub fn is_ours(attribute: &Attribute) -> bool {
    attribute.path().is_ident("rpc")
}

fn word(meta: &ParseNestedMeta<'_>) -> String {
    meta.path.get_ident().map(ToString::to_string).unwrap_or_default()
}

fn name(meta: &ParseNestedMeta<'_>) -> Result<String> {
    let literal: LitStr = meta.value()?.parse()?;
    let name = literal.value();
    if name.is_empty()
        || name.contains(|letter: char| letter.is_whitespace() || letter.is_control())
    {
        return Err(Error::new(literal.span(), "a name must not be empty or have blanks"));
    }
    Ok(name)
}

/// Takes off the `#[rpc]` attributes, and passes each of their options to `read`.
fn take(
    attributes: &mut Vec<Attribute>,
    mut read: impl FnMut(ParseNestedMeta<'_>) -> Result<()>,
) -> Result<()> {
    let mut ours = attributes.extract_if(.., |attribute| is_ours(attribute));
    ours.try_for_each(|attribute| attribute.parse_nested_meta(&mut read))
}

impl ServiceOptions {
    pub fn parse(arguments: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|meta| {
            match word(&meta).as_str() {
                "name" => options.name = Some(name(&meta)?),
                "evolvable" => options.is_evolvable = true,
                "failure" => options.is_failure = Some(meta.value()?.parse::<LitStr>()?.parse()?),
                "crate" => options.library = Some(meta.value()?.parse::<LitStr>()?.parse()?),
                _ => {
                    let text = "a service's options are `name = \"…\"`, `evolvable`, \
                                `failure = \"…\"` and `crate = \"…\"`";
                    return Err(meta.error(text));
                }
            }
            Ok(())
        });
        parser.parse2(arguments)?;
        Ok(options)
    }
}

impl MethodOptions {
    pub fn take(attributes: &mut Vec<Attribute>) -> Result<Self> {
        let mut options = Self::default();
        take(attributes, |meta| {
            match word(&meta).as_str() {
                "name" => options.name = Some(name(&meta)?),
                "inline" => options.is_inline = true,
                "idempotent" => options.is_idempotent = true,
                "one_way" => options.is_one_way = true,
                "fallible" | "infallible" if options.is_fallible.is_some() => {
                    return Err(meta.error("a method is either `fallible` or `infallible`"));
                }
                "fallible" => options.is_fallible = Some(true),
                "infallible" => options.is_fallible = Some(false),
                _ => {
                    return Err(meta.error(
                        "a method's options are `name = \"…\"`, `inline`, `idempotent`, `one_way`, \
                         `fallible` and `infallible`",
                    ));
                }
            }
            Ok(())
        })?;
        Ok(options)
    }
}

impl ArgumentOptions {
    pub fn take(attributes: &mut Vec<Attribute>, is_evolvable: bool) -> Result<Self> {
        let mut options = Self::default();
        take(attributes, |meta| {
            match word(&meta).as_str() {
                "name" => options.name = Some(name(&meta)?),
                "default" if is_evolvable => options.has_default = true,
                "default" => {
                    let text = "only the arguments of a `#[service(evolvable)]` can be left out";
                    return Err(meta.error(text));
                }
                _ => {
                    return Err(
                        meta.error("an argument's options are `name = \"…\"` and `default`")
                    );
                }
            }
            Ok(())
        })?;
        Ok(options)
    }
}
