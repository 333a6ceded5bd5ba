// Loops whose items start parallel loops of their own.
#pragma once

#include <functional>

#include "base/index.hpp"

namespace fastml {

// Calls body(item, crew) for each item in [0, items), on `crews` threads at once. The rest of
// `threads` are dealt out among those, and help with the loops that `body` starts.
void parallel_crews(Index items, int crews, int threads,
                    const std::function<void(Index, int)>& body);

// The same with as many crews as there can be. A lone item starts ordinary loops.
void parallel_nested(Index items, int threads, const std::function<void(Index, int)>& body);

// Whether the loops that this thread starts go to a crew.
bool leads_crew();

}  // namespace fastml
