#include "symbols/common/demangle.h"

#include "base/memory.h"
#include "unit.h"

static void check(const char *symbol, enum demangle_mode mode, const char *expected)
{
    struct buffer name = {0};
    assert_int_equal(demangle(symbol, mode, &name), expected[0] != '\0');
    assert_string_equal(buffer_text(&name), expected);
    buffer_free(&name);
}

TEST(modes_are_those_of_pprof)
{
    const char *symbol = "_ZNK2ns3FooIiE3barEi";
    check(symbol, DEMANGLE_SHORT, "ns::Foo::bar");
    check(symbol, DEMANGLE_TEMPLATES, "ns::Foo<int>::bar");
    check(symbol, DEMANGLE_FULL, "ns::Foo<int>::bar(int) const");
    check(symbol, DEMANGLE_NONE, "");
}

TEST(operators_and_anonymous_namespaces_are_not_brackets)
{
    check("_ZN1AIiElsEi", DEMANGLE_SHORT, "A::operator<<");
    check("_ZN1AIiEptEv", DEMANGLE_SHORT, "A::operator->");
    check("_ZN1AIiEclEv", DEMANGLE_SHORT, "A::operator()");
    check("_ZltIiEb1AIT_ES2_", DEMANGLE_SHORT, "operator<");
    check("_ZN12_GLOBAL__N_14workIlEEvT_", DEMANGLE_SHORT, "(anonymous namespace)::work");
    check("_Z3runIPFviEEvT_", DEMANGLE_SHORT, "run");
}

TEST(local_names_lose_the_parameters_of_their_function)
{
    check("_ZZ4workiENKUliE_clEi", DEMANGLE_TEMPLATES, "work()::{lambda(int)#1}::operator()");
}

TEST(rust_names_lose_their_hashes)
{
    check("_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.12", DEMANGLE_TEMPLATES,
          "core::ptr::drop_in_place");
    check("_ZN34_$LT$a..B$u20$as$u20$core..Run$GT$3run17h0123456789abcdefE", DEMANGLE_SHORT,
          "<a::B as core::Run>::run");
    check("_RINvCs1234_6shapes5aparthEB2_", DEMANGLE_TEMPLATES, "shapes::apart::<u8>");
}

TEST(other_names_are_left_alone)
{
    static const char *const names[] = {"", "_", "main", "i", "_Z", "_Z9cut", "_Rubbish", "__"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        check(names[i], DEMANGLE_FULL, "");
}

TEST(symbol_that_expands_exponentially_is_refused)
{
    struct buffer symbol = {0};
    buffer_puts(&symbol, "_Z1f1PIiiE");
    for (const char *earlier = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *earlier; earlier++)
        buffer_printf(&symbol, "S_IS%c_S%c_E", *earlier, *earlier);
    check(buffer_text(&symbol), DEMANGLE_FULL, "");
    buffer_free(&symbol);
}

TEST(copies_of_a_function_share_its_name)
{
    static const char *const cases[][2] = {
        {"f.part.0", "f"},
        {"f.constprop.1.isra.0", "f"},
        {"_Z1fv.cold", "f"},
        {"main._omp_fn.0.cold", "main._omp_fn.0"},
        {"runtime.partition", "runtime.partition"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer name = {0};
        demangle_function_name(cases[i][0], &name);
        assert_string_equal(buffer_text(&name), cases[i][1]);
        buffer_free(&name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modes_are_those_of_pprof),
        cmocka_unit_test(operators_and_anonymous_namespaces_are_not_brackets),
        cmocka_unit_test(local_names_lose_the_parameters_of_their_function),
        cmocka_unit_test(rust_names_lose_their_hashes),
        cmocka_unit_test(other_names_are_left_alone),
        cmocka_unit_test(symbol_that_expands_exponentially_is_refused),
        cmocka_unit_test(copies_of_a_function_share_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
