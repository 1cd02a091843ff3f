//! The strings in which clang and flang name places and list items of the program's source.

/// Where a construct stands, from `;file;function;line;column;;`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place<'a> {
    pub file: Option<&'a [u8]>,
    pub function: Option<&'a [u8]>,
    pub line: Option<u32>,
}

impl<'a> Place<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let [file, function, line] = fields(text);
        Self {
            // flang gives its module's name here. The names of the construct's items have the file.
            file: file.filter(|&file| file != b"FIRModule"),
            function,
            line: line.and_then(number),
        }
    }

    /// From a kernel's symbol, `__omp_offloading_DEVICE_FILE_function_lLINE`. flang gives a region no
    /// other place.
    pub fn of_kernel(symbol: &'a [u8]) -> Option<Self> {
        let symbol = str::from_utf8(symbol).ok()?;
        let rest = symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_');
        let (function, line) = rest.last()?.rsplit_once("_l")?;
        Some(Self {
            file: None,
            function: Some(function.as_bytes()),
            // A second region on one line has a counter after it.
            line: number(line.split('_').next()?.as_bytes()),
        })
    }
}

/// A list item, from clang's `;expression;file;line;column;;` or from a bare symbol. flang puts the
/// file first, and one executable may hold the code of both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Item<'a> {
    pub expression: Option<&'a [u8]>,
    pub file: Option<&'a [u8]>,
}

impl<'a> Item<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        const FORTRAN: &str = "f f77 f90 f95 f03 f08 f18 for ftn fpp";
        const C: &str = "c h cc hh cpp hpp cxx hxx c++ inc inl tcc cu hip";
        let [first, second, _] = fields(text);
        // A member `s.f` in C looks like a Fortran file, so both fields are looked at.
        let is_c_file = |name: &[u8]| name.starts_with(b"/") || has_suffix(name, C);
        let is_from_flang =
            first.is_some_and(|name| has_suffix(name, FORTRAN)) && !second.is_some_and(is_c_file);
        let (expression, file) = match is_from_flang {
            true => (second, first),
            false => (first, second),
        };
        Self { expression, file }
    }
}

/// The compiler's word for a missing field is `unknown`.
fn fields(text: &[u8]) -> [Option<&[u8]>; 3] {
    let mut fields = (text.strip_prefix(b";").unwrap_or(text)).split(|&byte| byte == b';');
    [(); 3].map(|()| (fields.next()).filter(|&field| !matches!(field, b"" | b"unknown")))
}

fn number(digits: &[u8]) -> Option<u32> {
    let number = str::from_utf8(digits).ok()?.parse().ok();
    number.filter(|&number| number != 0)
}

fn has_suffix(name: &[u8], suffixes: &str) -> bool {
    let mut parts = name.rsplitn(2, |&byte| byte == b'.');
    let suffix = parts.next().filter(|_| parts.next().is_some());
    let is_listed = |own: &[u8]| {
        (suffixes.split(' ')).any(|suffix| own.eq_ignore_ascii_case(suffix.as_bytes()))
    };
    suffix.is_some_and(is_listed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_lacks_what_the_compiler_did_not_know() {
        let place = Place::parse(b";app.c;main;12;1;;");
        assert_eq!(place.file.zip(place.line), Some((&b"app.c"[..], 12)));
        assert_eq!(Place::parse(b";unknown;unknown;0;0;;"), Place::default());
        assert_eq!(Place::parse(b";FIRModule;f;2;7;;").file, None);
    }

    #[test]
    fn a_kernels_symbol_has_its_function_and_line() {
        for symbol in ["fe_1a__QPa_loop_l31", "fe_1a__QPa_loop_l31_2"] {
            let symbol = format!("__omp_offloading_{symbol}");
            let place = Place::of_kernel(symbol.as_bytes()).unwrap();
            assert_eq!(
                place.function.zip(place.line),
                Some((&b"_QPa_loop"[..], 31))
            );
        }
    }

    #[test]
    fn items_are_read_in_either_compilers_order() {
        for (text, expression) in [
            (";a[0:n];app.c;3;7;;", Some("a[0:n]")),
            (";s.f;app.cpp;3;7;;", Some("s.f")),
            (";s.f;/usr/include/vector;3;7;;", Some("s.f")),
            (";/src/app.F90;a(1:n/2);3;7;;", Some("a(1:n/2)")),
            (";app.f;unknown;3;7;;", None),
            ("table", Some("table")),
        ] {
            let item = Item::parse(text.as_bytes());
            assert_eq!(item.expression, expression.map(str::as_bytes), "{text}");
        }
    }
}
