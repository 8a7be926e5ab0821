#include <simdjson.h>

extern "C" {
#include "base/json.h"
}

namespace
{

namespace ondemand = simdjson::ondemand;
using simdjson::error_code;

/* A parser keeps several times its largest document, so one that has grown past this is dropped. */
constexpr size_t kept_capacity_bytes = 4 << 20;

slice keep(std::string_view text, arena *memory)
{
    return {static_cast<const char *>(arena_copy(memory, text.data(), text.size())), text.size()};
}

bool is_number(std::string_view text)
{
    size_t at = 0;
    auto take = [&](char c) { return at < text.size() && text[at] == c && ++at; };
    auto digits = [&] {
        const size_t start = at;
        while (at < text.size() && text[at] >= '0' && text[at] <= '9')
            at++;
        return at > start;
    };
    take('-');
    if (!(take('0') || digits()) || (take('.') && !digits()))
        return false;
    if (take('e') || take('E')) {
        if (!take('+'))
            take('-');
        if (!digits())
            return false;
    }
    return at == text.size();
}

/* simdjson leaves a token unchecked until it is converted, and converting would lose digits. */
error_code read_token(ondemand::value &source, json_node *node)
{
    std::string_view token = source.raw_json_token();
    token = token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
    node->text = {token.data(), token.size()};
    if (token == "true" || token == "false")
        node->kind = JSON_BOOLEAN;
    else if (is_number(token))
        node->kind = JSON_NUMBER;
    else if (token != "null")
        return simdjson::TAPE_ERROR;
    return simdjson::SUCCESS;
}

error_code read_value(ondemand::value source, json_node *node, int depth, arena *memory);

json_node *add_child(json_node *parent, json_node *previous, arena *memory)
{
    json_node *child = ARENA_NEW(memory, json_node);
    (previous ? previous->next : parent->first) = child;
    parent->count++;
    return child;
}

error_code read_array(ondemand::array source, json_node *node, int depth, arena *memory)
{
    node->kind = JSON_ARRAY;
    json_node *child = nullptr;
    for (auto element : source) {
        SIMDJSON_TRY(element.error());
        child = add_child(node, child, memory);
        SIMDJSON_TRY(read_value(element.value_unsafe(), child, depth + 1, memory));
    }
    return simdjson::SUCCESS;
}

error_code read_object(ondemand::object source, json_node *node, int depth, arena *memory)
{
    node->kind = JSON_OBJECT;
    json_node *child = nullptr;
    for (auto member : source) {
        std::string_view key;
        SIMDJSON_TRY(member.unescaped_key().get(key));
        child = add_child(node, child, memory);
        child->key = keep(key, memory);
        SIMDJSON_TRY(read_value(member.value_unsafe().value(), child, depth + 1, memory));
    }
    return simdjson::SUCCESS;
}

error_code read_value(ondemand::value source, json_node *node, int depth, arena *memory)
{
    ondemand::json_type type{};
    ondemand::array elements;
    ondemand::object members;
    std::string_view text;
    if (depth > JSON_MAX_DEPTH)
        return simdjson::DEPTH_ERROR;
    SIMDJSON_TRY(source.type().get(type));
    switch (type) {
    case ondemand::json_type::array:
        SIMDJSON_TRY(source.get_array().get(elements));
        return read_array(elements, node, depth, memory);
    case ondemand::json_type::object:
        SIMDJSON_TRY(source.get_object().get(members));
        return read_object(members, node, depth, memory);
    case ondemand::json_type::string:
        SIMDJSON_TRY(source.get_string().get(text));
        node->kind = JSON_STRING;
        node->text = keep(text, memory);
        return simdjson::SUCCESS;
    default:
        return read_token(source, node);
    }
}

/* The text goes inside brackets, so that a lone scalar is read like any other value. */
error_code read_document(ondemand::parser &parser, slice text, json_node *outer, arena *memory)
{
    const size_t size = text.size + 2, capacity = size + simdjson::SIMDJSON_PADDING;
    char *padded = ARENA_ARRAY(memory, char, capacity);
    padded[0] = '[';
    std::copy_n(text.data, text.size, padded + 1);
    padded[size - 1] = ']';
    std::fill(padded + size, padded + capacity, ' ');

    ondemand::document document;
    ondemand::array elements;
    SIMDJSON_TRY(parser.iterate(padded, size, capacity).get(document));
    SIMDJSON_TRY(document.get_array().get(elements));
    SIMDJSON_TRY(read_array(elements, outer, 0, memory));
    const bool at_end = document.current_location().error() == simdjson::OUT_OF_BOUNDS;
    return at_end && outer->count == 1 ? simdjson::SUCCESS : simdjson::TAPE_ERROR;
}

const char *describe(error_code code)
{
    switch (code) {
    case simdjson::UTF8_ERROR:
        return "it is not UTF-8";
    case simdjson::UNCLOSED_STRING:
        return "a string is not closed";
    case simdjson::UNESCAPED_CHARS:
        return "a string holds a control character that is not escaped";
    case simdjson::STRING_ERROR:
        return "a string holds a bad escape";
    default:
        return "a comma, colon, quote, bracket or value is missing or out of place";
    }
}

} // namespace

const json_node *json_parse(slice text, arena *memory, error *err)
{
    thread_local ondemand::parser parser;
    json_node outer{};
    const error_code code = read_document(parser, text, &outer, memory);
    if (parser.capacity() > kept_capacity_bytes)
        parser = ondemand::parser();
    if (code == simdjson::DEPTH_ERROR)
        error_fill(err, SQLSTATE_LIMIT, "JSON is nested more than %d deep", JSON_MAX_DEPTH);
    else if (code)
        error_fill(err, SQLSTATE_BAD_TEXT, "invalid input syntax for type json: %s",
                   describe(code));
    return code ? nullptr : outer.first;
}
