"""Reading headers, and finding the package that supplies an operator."""

import shutil

import pytest
from native_builds import CUSTOM_HEADER, install_package

from runner.errors import BadInput
from runner.native.header import declarations_in, read_header
from runner.native.packages import find_declaration, find_operator, packages_digest

END = "uint64_t* workspaceSize, aclOpExecutor** executor"


def parameters(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.h").write_bytes(text.encode(encoding))
    (declaration,) = read_header(tmp_path / "a.h")
    return [(one.type, one.name) for one in declaration.parameters()]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("const aclTensor *self", ("aclTensor*", "self")),
        ("aclTensor const * const self", ("aclTensor*", "self")),
        ("const aclTensor*", ("aclTensor*", "argument1")),
        ("unsigned int", ("unsigned int", "argument1")),
        ("std::int32_t dim = 1", ("int32_t", "dim")),
        ("const char *mode /* a, b); */", ("char*", "mode")),
        ("bool keepDim // or not (default);\r\n", ("bool", "keepDim")),
    ],
)
def test_a_parameter_is_read_however_it_is_written(tmp_path, written, read):
    assert parameters(tmp_path, f"aclnnStatus\naclnnXGetWorkspaceSize (\n{written}, {END});") == [read]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk"])
def test_comments_in_any_encoding_are_passed_over(tmp_path, encoding):
    text = f"/** 第一段接口 aclnnYGetWorkspaceSize(int a, {END}); */ int aclnnXGetWorkspaceSize(float 	p, {END});"
    assert parameters(tmp_path, text, encoding) == [("float", "p")]


@pytest.mark.parametrize(
    ("inside", "said"),
    [
        (f"int64_t *sizes, {END}", "'sizes' has the type int64_t*"),
        (f"const std::vector<int>& sizes, {END}", "'sizes' has the type"),
        (f"\n#ifdef NEW\nint a,\n#endif\n{END}", "preprocessor"),
        ("aclTensor *a, uint64_t *size", "does not end in"),
    ],
)
def test_a_declaration_that_cannot_be_called_is_refused(tmp_path, inside, said):
    with pytest.raises(BadInput, match=r"a\.h: aclnnXGetWorkspaceSize") as refusal:
        parameters(tmp_path, f"int aclnnXGetWorkspaceSize({inside});")
    assert said in str(refusal.value)


def test_two_headers_of_a_package_must_agree(tmp_path):
    for name, first, second in (("a", "int a", "int a"), ("b", "const int other", "float a")):
        text = f"int aclnnXGetWorkspaceSize({first}, {END}); int aclnnYGetWorkspaceSize({second}, {END});"
        (tmp_path / f"{name}.h").write_text(text)
    assert len(declarations_in(tmp_path)["X"].parameters()) == 1
    with pytest.raises(BadInput, match=r"a\.h: aclnnY.* other parameters in .*b\.h"):
        declarations_in(tmp_path)["Y"].parameters()


def test_packages_are_searched_in_canns_order(built, cann, tmp_path, monkeypatch):
    def supplier(name="Add"):
        entry = find_operator(name)
        return entry.library, len(entry.parameters)

    assert supplier() == (cann / "lib64/libopapi.so", 4)

    vendors = tmp_path / "opp/vendors"
    libraries = {name: install_package(vendors / name, built / "custom.so") for name in "abcd"}
    (vendors / "graphs_only").mkdir()
    (vendors / "config.ini").write_text("# installed\r\nload_priority=graphs_only,b,a\r\n")
    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path / "opp"))
    assert supplier() == (libraries["b"], 3)
    assert find_operator("Add").passed_over == []

    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", f"{vendors / 'd'}:{vendors / 'c'}:")
    assert supplier() == (libraries["d"], 3)
    assert supplier("Cat") == (cann / "lib64/libopapi.so", 2)


def test_of_the_stock_libraries_the_legacy_one_comes_after_its_successors(cann, tmp_path, monkeypatch):
    home = shutil.copytree(cann, tmp_path / "cann")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(home))
    for part in ("legacy", "unheard_of", "oam", "transformer", "cv", "nn", "math"):
        library = shutil.copy(home / "lib64/libopapi.so", home / f"lib64/libopapi_{part}.so")
        assert find_operator("Add").library == library


def test_a_symbol_from_a_dependency_is_not_credited_to_the_package(built, cann, tmp_path, monkeypatch):
    install_package(tmp_path / "mine", built / "hollow.so", header="")
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(tmp_path / "mine"))
    entry = find_operator("Add")
    assert (entry.library, len(entry.parameters)) == (cann / "lib64/libopapi.so", 4)


@pytest.mark.parametrize(
    ("library", "said"),
    [("hollow.so", "comes from .*libopapi.so"), ("libkernels.so", "does not export"), (None, "libcust_opapi.so: ")],
)
def test_the_stock_operator_never_stands_in_for_a_declared_one(built, cann, tmp_path, monkeypatch, library, said):
    (tmp_path / "broken.so").write_text("not a library")
    install_package(tmp_path / "mine", built / library if library else tmp_path / "broken.so")
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(tmp_path / "mine"))
    with pytest.raises(BadInput, match=f"mine declares aclnnAdd, but .*{said}"):
        find_operator("Add")


@pytest.mark.parametrize("find", [find_operator, find_declaration])
@pytest.mark.parametrize(
    "wrong",
    [
        "opp/vendors/mien",
        "opp/vendor/mine",
        "opp/vendors/mine/op_api",
        "opp/vendors/mine/op_api/lib/",
        "opp/vendors/mine/op_api/lib/libcust_opapi.so",
        "opp/vendors",
        "opp",
    ],
)
def test_an_entry_that_is_no_package_is_an_error_that_names_the_likely_one(
    built, cann, tmp_path, monkeypatch, find, wrong
):
    for name in ("first", "opp/vendors/mine"):
        install_package(tmp_path / name, built / "custom.so")
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", f"{tmp_path / 'first'}:{tmp_path / wrong}")
    with pytest.raises(BadInput) as refusal:
        find("Add")
    assert f"ASCEND_CUSTOM_OPP_PATH names '{tmp_path / wrong}'" in str(refusal.value)
    assert f"did you mean '{tmp_path / 'opp/vendors/mine'}'?" in str(refusal.value)


def test_a_vendor_that_is_not_installed_is_an_error(built, cann, tmp_path, monkeypatch):
    install_package(tmp_path / "opp/vendors/mine", built / "custom.so")
    (tmp_path / "opp/vendors/config.ini").write_text("load_priority=mine,mien")
    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path / "opp"))
    with pytest.raises(BadInput, match=r"load_priority in .*config.ini names '.*mien'.*did you mean '.*mine'"):
        find_operator("Add")


def test_packages_for_graphs_need_no_library(cann, tmp_path, monkeypatch):
    for part in ("kernels/op_impl/ai_core", "parser/framework/onnx", "torchair_custom_op_py_pid7_x"):
        (tmp_path / part).mkdir(parents=True)
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", ":".join(map(str, tmp_path.iterdir())))
    entry = find_operator("Add")
    assert (entry.library, entry.passed_over) == (cann / "lib64/libopapi.so", [])


def test_no_pass_of_the_stock_operator_is_resumed_under_a_wrong_entry(cann, tmp_path, monkeypatch):
    before = packages_digest()
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(tmp_path / "typo"))
    assert packages_digest() != before


def test_an_operator_needs_its_own_header(built, cann, tmp_path, monkeypatch):
    install_package(tmp_path / "mine", built / "custom.so", header="")
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(tmp_path / "mine"))
    with pytest.raises(BadInput, match=r"no header under .*mine"):
        find_operator("Add")


@pytest.mark.parametrize("find", [find_operator, find_declaration])
@pytest.mark.parametrize("name", ["ReduceSun", "aclnnReduceSum"])
def test_a_misspelt_operator_gets_a_hint(cann, find, name):
    with pytest.raises(BadInput, match="did you mean 'ReduceSum'"):
        find(name)


def test_with_no_headers_nothing_is_known(cann, monkeypatch):
    monkeypatch.delenv("ASCEND_HOME_PATH")
    assert find_declaration("Add") is None


def test_the_digest_follows_a_packages_kernels(built, cann, tmp_path, monkeypatch):
    digests = [packages_digest()]
    install_package(tmp_path / "mine", built / "custom.so", CUSTOM_HEADER)
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(tmp_path / "mine"))
    for code in ("old", "new", "new"):
        (tmp_path / "mine/kernel.o").write_text(code)
        digests.append(packages_digest())
    assert len(set(digests)) == 3 and digests[-1] == digests[-2]
