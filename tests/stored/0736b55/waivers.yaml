upper-bound: No card holds this much
