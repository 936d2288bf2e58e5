/* ---- Free ground, step for step as in perception/ground.py. ---- */

#if FACETNET_HAS_GROUND

static inline float ground_chance(const facetnet_result *result, int cell) {
    return result->ground_cells[cell / FACETNET_CELLS][cell % FACETNET_CELLS];
}

/* Free ground stops short of an object, and at a dead facet among seeing ones. */
static float free_chance(const facetnet_result *result, int cell) {
    if (is_dead[cell / FACETNET_CELLS]) return 0;
#if FACETNET_HAS_THINGS
    const float score = thing_score(result, cell);
    if (score >= THRESHOLD) return LIKELY * smaller(ground_chance(result, cell), 1 - score);
#endif
    return ground_chance(result, cell);
}

/* Take one more cell into the columns, a degree wide, that it spans. */
static void climb(int cell, float chance) {
    float *footings = scratch.ground.footings, *tops = scratch.ground.tops;
    float *stops = scratch.ground.stops, *doubts = scratch.ground.doubts;
    const float size = cell_sizes_deg[cell / FACETNET_CELLS];
    const float slack = cell_slacks_deg[cell / FACETNET_CELLS];
    const float elevation = cells[cell].elevation_deg, middle = cells[cell].azimuth_deg + 182;
    const float bottom = elevation - size / 2, stretch = 1 / larger(cosine(elevation), 1e-3f);
    const float own = larger(size / 2 * stretch, 0.5f);
    const float wide = clamp((size / 2 + slack) * stretch, 0.5f, 180);
    const int is_free = chance >= LIKELY;

    for (int place = -floor_of(wide - middle); place <= floor_of(middle + wide); place++) {
        const int column = (place + 360) % 360;
        const int joined = bottom - 2 * slack <= tops[column];
        if (magnitude((float)place - middle) > own) { /* It only closes the lattice's holes here. */
            if (is_free && joined) tops[column] = larger(tops[column], bottom + size);
            continue;
        }
        if (footings[column] == FAR_OFF)
            footings[column] = bottom + size;
        else if (!joined)
            stops[column] = smaller(stops[column], smaller(tops[column], doubts[column]));
        tops[column] = larger(tops[column], bottom + size);
        if (chance < SURE) /* A cell that is partly ground has the ground's end inside it. */
            doubts[column] = smaller(doubts[column], bottom + size * chance);
        else if (bottom >= doubts[column])
            doubts[column] = FAR_OFF;
        if (!is_free) stops[column] = smaller(stops[column], doubts[column]);
    }
}

static float sector_end(int sector, int is_tilted) {
    float lowest = FAR_OFF, stop = FAR_OFF, top = -FAR_OFF;
    for (int column = sector * SECTOR_DEG; column < (sector + 1) * SECTOR_DEG; column++) {
        lowest = smaller(lowest, scratch.ground.footings[column]);
        stop = smaller(stop, scratch.ground.stops[column]);
        top = larger(top, scratch.ground.tops[column]);
    }
    if (lowest == FAR_OFF) return not_a_number();
    const float end = smaller(stop, top);
    const int wall = top > WALL_DEG && stop == FAR_OFF && !is_tilted;
    const int blocked = wall || end < lowest || lowest > FARTHEST_DEG;
    const float past = end - FAR_DEG;
    if (blocked) return BLOCKED_DEG;
    return past > 0 ? FAR_DEG + (FARTHEST_DEG - FAR_DEG) * past / (past + HALFWAY_DEG) : end;
}

/* Along flat ground, to the point that is seen at this elevation. */
static float range_at(float elevation_deg, float height_m) {
    if (!(height_m > 0) || !is_known(elevation_deg)) return not_a_number();
    return height_m * cosine(elevation_deg) / sine(-elevation_deg);
}

void facetnet_find_free_ground(const facetnet_result *result, float height_m,
                               facetnet_free_ground *ground) {
    fill(scratch.ground.footings, 360, FAR_OFF);
    fill(scratch.ground.stops, 360, FAR_OFF);
    fill(scratch.ground.doubts, 360, FAR_OFF);
    fill(scratch.ground.tops, 360, -FAR_OFF);
    for (int i = 0; i < FACETNET_FACETS * FACETNET_CELLS; i++) {
        const float chance = free_chance(result, upward[i]);
        if (is_known(chance)) climb(upward[i], chance);
    }
    int high = 0;
    for (int column = 0; column < 360; column++) {
        float *stop = &scratch.ground.stops[column];
        *stop = smaller(*stop, scratch.ground.doubts[column]);
        high += *stop > 0 && *stop < FAR_OFF;
    }
    for (int sector = 0; sector < FACETNET_SECTORS; sector++) {
        ground->azimuth_deg[sector] = (float)(sector * SECTOR_DEG - 180);
        ground->elevation_deg[sector] = sector_end(sector, high >= TILTED_COLUMNS);
        ground->range_m[sector] = range_at(ground->elevation_deg[sector], height_m);
    }
}

#endif
