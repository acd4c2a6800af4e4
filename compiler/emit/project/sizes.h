// Integers that are known only at run time, such as the number of boxes that a picture gave.
#pragma once

#include "calls.h"

namespace o2c {

// Returns a size that a step sets. `calls` owns it, and every formula that is made from it.
Size variable(Calls& calls, int64_t lowest, int64_t highest);

Size operator+(Size a, Size b);
Size operator-(Size a, Size b);
Size operator*(Size a, Size b);
Size min(Size a, Size b);
Size max(Size a, Size b);
Size floor_div(Size a, Size b);
Size if_positive(Size test, Size then, Size otherwise);

}  // namespace o2c
