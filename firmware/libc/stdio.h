/* lwIP 2.2 includes this for its overflow checks, which are off. */
#pragma once
