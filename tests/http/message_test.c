#include "unit.h"

#include "http/message.h"

TEST(path_and_parameters_are_decoded_and_the_query_is_kept)
{
    struct http_request request;
    http_request_init(&request, "GET", "/a%20b+c?x=1+2%2B3&&flag&x=later&bad=%zz%0&nul=%00");
    assert_string_equal(request.path, "/a b+c");
    assert_string_equal(request.query, "x=1+2%2B3&&flag&x=later&bad=%zz%0&nul=%00");
    assert_string_equal(http_parameter(&request, "x"), "1 2+3");
    assert_string_equal(http_parameter(&request, "flag"), "");
    assert_string_equal(http_parameter(&request, "bad"), "%zz%0");
    assert_string_equal(http_parameter(&request, "nul"), "%00");
    assert_null(http_parameter(&request, "absent"));
    http_request_free(&request);
}

TEST(a_value_cannot_start_another_header)
{
    struct http_response response = {0};
    http_add_header(&response, "Name", "%s", "a\r\nSet-Cookie: b");
    assert_string_equal(response.headers.items[0].value, "a\\x0d\\x0aSet-Cookie: b");
    http_response_free(&response);
}

TEST(failure_replaces_what_was_written)
{
    struct http_response response;
    http_response_init(&response);
    response.content_type = HTTP_HTML;
    buffer_puts(&response.body, "<p>half");
    http_fail(&response, HTTP_BAD_REQUEST, "no %s", "way");
    assert_int_equal(response.status, HTTP_BAD_REQUEST);
    assert_string_equal(response.content_type, HTTP_TEXT);
    assert_string_equal(buffer_text(&response.body), "no way\n");
    http_response_free(&response);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(path_and_parameters_are_decoded_and_the_query_is_kept),
        cmocka_unit_test(a_value_cannot_start_another_header),
        cmocka_unit_test(failure_replaces_what_was_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
