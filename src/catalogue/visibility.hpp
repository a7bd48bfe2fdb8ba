#pragma once

#include "machine/nvidia/mask.hpp"
