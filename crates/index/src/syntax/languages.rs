//! The languages that are parsed, and what their grammars call a definition and an import.

use tree_sitter::Language;

/// Each list has spaces between its items. All but the first are kinds of node.
pub(super) struct Grammar {
    pub(super) endings: &'static str,
    pub(super) language: fn() -> Language,
    /// Definitions that hold others.
    pub(super) containers: &'static str,
    pub(super) functions: &'static str,
    /// Constants, variables and declarations. One whose value is a function counts as that.
    pub(super) values: &'static str,
    /// Definitions only when their value is a function.
    pub(super) bindings: &'static str,
    pub(super) imports: &'static str,
}

const SCRIPT: Grammar = Grammar {
    endings: "js jsx mjs cjs",
    language: || tree_sitter_javascript::LANGUAGE.into(),
    containers: "class_declaration abstract_class_declaration interface_declaration enum_declaration \
                 internal_module",
    functions: "function_declaration generator_function_declaration method_definition type_alias_declaration \
                function_signature",
    values: "variable_declarator method_signature abstract_method_signature public_field_definition \
             field_definition",
    bindings: "assignment_expression pair",
    imports: "import_statement",
};

pub(super) static GRAMMARS: [Grammar; 11] = [
    Grammar {
        endings: "rs",
        language: || tree_sitter_rust::LANGUAGE.into(),
        containers: "struct_item enum_item union_item trait_item impl_item mod_item",
        functions: "function_item macro_definition",
        values: "const_item static_item type_item function_signature_item enum_variant",
        bindings: "",
        imports: "use_declaration",
    },
    Grammar {
        endings: "py pyi",
        language: || tree_sitter_python::LANGUAGE.into(),
        containers: "class_definition",
        functions: "function_definition",
        values: "assignment",
        bindings: "",
        imports: "import_statement import_from_statement",
    },
    SCRIPT,
    Grammar {
        endings: "ts mts cts",
        language: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
        ..SCRIPT
    },
    Grammar { endings: "tsx", language: || tree_sitter_typescript::LANGUAGE_TSX.into(), ..SCRIPT },
    Grammar {
        endings: "go",
        language: || tree_sitter_go::LANGUAGE.into(),
        containers: "type_spec",
        functions: "function_declaration method_declaration",
        values: "const_spec var_spec type_alias method_elem",
        bindings: "",
        imports: "import_spec",
    },
    Grammar {
        endings: "java",
        language: || tree_sitter_java::LANGUAGE.into(),
        containers: "class_declaration interface_declaration enum_declaration record_declaration \
                     annotation_type_declaration",
        functions: "method_declaration constructor_declaration",
        values: "variable_declarator enum_constant",
        bindings: "",
        imports: "import_declaration",
    },
    Grammar {
        endings: "c",
        language: || tree_sitter_c::LANGUAGE.into(),
        containers: "struct_specifier union_specifier enum_specifier",
        functions: "function_definition preproc_function_def",
        values: "type_definition preproc_def enumerator init_declarator",
        bindings: "",
        imports: "preproc_include",
    },
    Grammar {
        endings: "h cc cpp cxx hh hpp hxx",
        language: || tree_sitter_cpp::LANGUAGE.into(),
        containers: "class_specifier struct_specifier union_specifier enum_specifier",
        functions: "function_definition preproc_function_def",
        values: "type_definition alias_declaration preproc_def enumerator init_declarator function_declarator",
        bindings: "",
        imports: "preproc_include",
    },
    Grammar {
        endings: "cs",
        language: || tree_sitter_c_sharp::LANGUAGE.into(),
        containers: "class_declaration struct_declaration interface_declaration enum_declaration \
                     record_declaration",
        functions: "method_declaration constructor_declaration local_function_statement",
        values: "property_declaration delegate_declaration variable_declarator enum_member_declaration",
        bindings: "",
        imports: "using_directive",
    },
    Grammar {
        endings: "rb rake",
        language: || tree_sitter_ruby::LANGUAGE.into(),
        containers: "class module",
        functions: "method singleton_method",
        values: "assignment",
        bindings: "",
        imports: "",
    },
];
