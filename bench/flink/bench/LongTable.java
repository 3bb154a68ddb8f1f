package bench;

/**
 * A hash table of numbers, in which a key may have several values. They lie beside it, so a look-up
 * misses the CPU's cache once, where one in a map of objects does three times.
 */
final class LongTable {
    interface Match {
        void found(long value);
    }

    /** Whether a slot is taken, its key and its value. */
    private static final int WIDTH = 3;

    private int bits = 10;
    private long[] slots = new long[WIDTH << bits];
    private int size;
    /** Keeps the compiler from dropping the reads of {@link #prefetch}. */
    private long touched;

    void add(long key, long value) {
        if (++size > 1 << (bits - 1)) {
            long[] old = slots;
            slots = new long[WIDTH << ++bits];
            for (int at = 0; at < old.length; at += WIDTH) {
                if (old[at] != 0) {
                    place(old[at + 1], old[at + 2]);
                }
            }
        }
        place(key, value);
    }

    /** Brings the slots of some keys into the CPU's cache. */
    void prefetch(long[] keys, int count) {
        for (int i = 0; i < count; i++) {
            touched += slots[home(keys[i])];
        }
    }

    void find(long key, Match match) {
        for (int at = home(key); slots[at] != 0; at = after(at)) {
            if (slots[at + 1] == key) {
                match.found(slots[at + 2]);
            }
        }
    }

    private void place(long key, long value) {
        int at = home(key);
        while (slots[at] != 0) {
            at = after(at);
        }
        slots[at] = 1;
        slots[at + 1] = key;
        slots[at + 2] = value;
    }

    private int home(long key) {
        return WIDTH * (int) (key * Generator.GOLDEN >>> (Long.SIZE - bits));
    }

    private int after(int at) {
        return at + WIDTH == slots.length ? 0 : at + WIDTH;
    }
}
