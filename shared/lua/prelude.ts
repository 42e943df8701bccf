/**
 * Turns Lua 5.1's standard libraries into the dialect that Karmada's scripts expect. It runs once for each instance. Its
 * argument is a table of `HOST_FUNCTIONS`.
 */
export const PRELUDE = `
local host = ...
local error, select, tonumber, type, nativeToString = error, select, tonumber, type, tostring
local nativeFormat, find, gsub, rep, sub, upper = string.format, string.find, string.gsub, string.rep, string.sub, string.upper

local function disableFunctions(library, names)
  for name in names:gmatch("%S+") do
    library[name] = function() error(name .. " is not available", 2) end
  end
end
disableFunctions(_G, "collectgarbage dofile getfenv getmetatable load loadfile loadstring module newproxy")
disableFunctions(_G, "rawequal rawget rawset setfenv setmetatable")
disableFunctions(string, "dump")
coroutine, gcinfo = nil, nil
function print() end

-- The engine's own range check overflows at 2^31 results, and then writes past the Lua stack.
local nativeUnpack, abs, MAX_INDEX = unpack, math.abs, 2 ^ 30 - 1
function unpack(list, first, last)
  if type(list) ~= "table" then error("bad argument #1 to 'unpack' (table expected, got " .. type(list) .. ")", 2) end
  first, last = first or 1, last or #list
  if not (abs(first) <= MAX_INDEX and abs(last) <= MAX_INDEX) then
    error("the index range of unpack is too large", 2)
  end
  return nativeUnpack(list, first, last)
end

local function formatValue(value)
  if type(value) == "number" then return host.formatNumber(value) end
  return nativeToString(value)
end
tostring = formatValue

local RADIXES = { b = 2, o = 8, d = 10, i = 10, x = 16, X = 16 }

-- Returns the text of one directive without its padding, and whether that is a number.
local function formatDirective(value, verb, precision)
  local number = type(value) == "number" and value or find("eEfFgG", verb, 1, true) and tonumber(value)
  if number and RADIXES[verb] then
    local sign, digits = host.formatInteger(number, RADIXES[verb]):match("^(-?)(.*)")
    digits = rep("0", (precision or 0) - #digits) .. digits
    return sign .. (verb == "X" and upper(digits) or digits), true
  elseif number and verb == "c" then
    return host.formatCodePoint(number)
  elseif number and not precision and (verb == "g" or verb == "G") then
    local text = host.formatNumber(number, 6)
    return verb == "G" and upper(text) or text, true
  elseif number and find("eEfFgG", verb, 1, true) then
    return nativeFormat("%." .. (precision or 6) .. (verb == "F" and "f" or verb), number), true
  elseif type(value) == "string" and (verb == "x" or verb == "X") then
    return (gsub(value, ".", function(character) return nativeFormat("%02" .. verb, character:byte()) end))
  end
  local text = sub(formatValue(value), 1, not number and precision or -1)
  return verb == "q" and host.quoteString(text) or text, number and verb == "v"
end

-- As Go's fmt.Sprintf, where any verb takes any value.
function string.format(template, ...)
  local values, valueCount, index = { ... }, select("#", ...), 0
  return (gsub(template, "%%([-+ #0]*)(%d*)(%.?%d*)(.)", function(flags, width, precision, verb)
    if verb == "%" then return "%" end
    index = index + 1
    if index > valueCount then return "%!" .. verb .. "(MISSING)" end
    local text, isNumber = formatDirective(values[index], verb, precision ~= "" and (tonumber(sub(precision, 2)) or 0) or nil)
    local sign = ""
    if isNumber then
      sign, text = text:match("^(-?)(.*)")
      if sign == "" then sign = flags:match("%+") or flags:match(" ") or "" end
      if find(flags, "#") and (verb == "x" or verb == "X") then sign = sign .. "0" .. verb end
    end
    local paddingLength = (tonumber(width) or 0) - #sign - #text
    if find(flags, "-", 1, true) then return sign .. text .. rep(" ", paddingLength) end
    if find(flags, "0") then return sign .. rep("0", paddingLength) .. text end
    return rep(" ", paddingLength) .. sign .. text
  end))
end

os = { date = host.date, time = host.time }

local modules = { _G = _G, math = math, os = os, string = string, table = table }
modules.kube = {
  accuratePodRequirements = host.accuratePodRequirements,
  getPodDependencies = host.getPodDependencies,
  getResourceQuantity = host.getResourceQuantity,
  resourceAdd = host.resourceAdd,
}
function require(name)
  return modules[name] or error("module '" .. formatValue(name) .. "' is not available", 2)
end
`;
